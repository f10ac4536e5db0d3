package wrapper

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/aotpack/aotpack/aot/tensor"
)

const lineWidth = 100

// code is C++ source under construction.
type code struct {
	strings.Builder
	depth int
}

func (c *code) line(format string, args ...any) {
	fmt.Fprintf(c, "%s%s\n", c.indentation(), fmt.Sprintf(format, args...))
}

func (c *code) blank()              { c.WriteByte('\n') }
func (c *code) indentation() string { return strings.Repeat("  ", c.depth) }

// paragraph adds a blank line, unless a block has just opened.
func (c *code) paragraph() {
	if !strings.HasSuffix(c.String(), "{\n") {
		c.blank()
	}
}

// fits reports whether text is short enough for one line.
func (c *code) fits(text string) bool {
	return len(c.indentation())+utf8.RuneCountInString(text) <= lineWidth
}

// block prints head, the body one level deeper, and tail.
func (c *code) block(head string, body func(), tail string) {
	c.line("%s", head)
	c.depth++
	body()
	c.depth--
	c.line("%s", tail)
}

// list prints items between head and tail, with commas, filling lines that start with hanging.
func (c *code) list(head string, items []string, tail, hanging string) {
	text := head
	for i, item := range items {
		if i < len(items)-1 {
			item += ","
		} else {
			item, tail = item+tail, ""
		}
		switch {
		case i == 0 && (c.fits(text+item) || len(head) <= len(hanging)):
			text += item
		case i > 0 && c.fits(text+" "+item):
			text += " " + item
		default:
			c.line("%s", strings.TrimRight(text, " "))
			text = hanging + item
		}
	}
	c.line("%s", text+tail)
}

// call is like list, but starts the items on a line of their own unless all fit on the first.
func (c *code) call(head string, items []string, tail string) {
	if whole := head + strings.Join(items, ", ") + tail; c.fits(whole) {
		c.line("%s", whole)
		return
	}
	c.line("%s", head)
	c.list("    ", items, tail, "    ")
}

// table defines an array with a row on each line, and returns the expression for a span of it.
func (c *code) table(element, name string, rows []string) string {
	if len(rows) == 0 {
		return "{}" // C++ has no empty arrays
	}
	c.blank()
	c.line("constexpr %s %s[] = {", element, name)
	for _, row := range rows {
		c.line("    %s,", row)
	}
	c.line("};")
	return name
}

// A field is a member of an aggregate, in its place.
type field struct{ name, value string }

func (c *code) aggregate(declaration string, fields []field) {
	c.line("%s = {", declaration)
	for _, f := range fields {
		c.line("    /*%s=*/%s,", f.name, f.value)
	}
	c.line("};")
}

func braces(items ...string) string { return "{" + strings.Join(items, ", ") + "}" }

// each returns the text of each item.
func each[T any](items []T, text func(T) string) []string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = text(item)
	}
	return texts
}

func decimal[T uint32 | int64](n T) string { return strconv.FormatInt(int64(n), 10) }

// float returns a literal that has exactly a finite value.
func float(value float32) string {
	text := strconv.FormatFloat(float64(value), 'g', -1, 32)
	if !strings.ContainsAny(text, ".e") {
		text += ".0"
	}
	return text + "f"
}

func dtypeConstant(dtype uint32) string {
	if tensor.DType(dtype) == tensor.Float8E4M3 {
		return "AOTPACK_UINT8" // no port has this type, and TMA only copies
	}
	return "AOTPACK_" + strings.ToUpper(tensor.DType(dtype).String())
}

// literal returns a string literal that has exactly the bytes of text.
func literal(text string) string {
	var out strings.Builder
	for i, r := range text {
		switch {
		case r == '"', r == '\\', r == '?' && i > 0 && text[i-1] == '?': // ?? starts a trigraph
			out.WriteString(`\` + string(r))
		case r == '\n':
			out.WriteString(`\n`)
		case r != utf8.RuneError && strconv.IsPrint(r):
			out.WriteRune(r)
		default:
			// Unlike a hexadecimal escape, an octal one cannot swallow what follows.
			_, size := utf8.DecodeRuneInString(text[i:])
			for _, b := range []byte(text[i : i+size]) {
				fmt.Fprintf(&out, `\%03o`, b)
			}
		}
	}
	return `"` + out.String() + `"`
}

// oneLine returns text with escapes for all that is not printable.
func oneLine(text string) string {
	quoted := strconv.Quote(text)
	return quoted[1 : len(quoted)-1]
}

// namespace prints the body inside a namespace.
func (c *code) namespace(name string, body func()) {
	c.line("namespace %s {", name)
	body()
	c.blank()
	c.line("}  // namespace %s", name)
}

// packedTable is like table, but puts as many entries on a line as fit.
func (c *code) packedTable(element, name string, entries []string) string {
	if len(entries) == 0 {
		return "{}"
	}
	c.blank()
	c.line("constexpr %s %s[] = {", element, name)
	c.list("    ", entries, ",", "    ")
	c.line("};")
	return name
}
