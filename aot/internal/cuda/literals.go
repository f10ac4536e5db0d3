package cuda

// This file lets kernels that differ only in numbers have one source.

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/kernel"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A Role is what a number does in a kernel. The later its role, the more a kernel loses by not
// knowing the number.
type Role uint8

// The roles of numbers.
const (
	Operand Role = iota // of arithmetic on elements
	Offset              // a term of an index
	Size                // a factor or a limit of an index
	Divisor             // of an index or an integer
)

// A number is a literal that could as well be a parameter.
type number struct {
	role  Role
	text  string // empty for an offset of 0 that is left out, with its sign
	value graph.Scalar
}

// While a body is printed, a rune from this one on stands for each of the printer's numbers.
const firstMark = '\U000F0000'

const plus = " + "

// maxShared keeps the parameters far below the 4 KB that a kernel may have.
const maxShared = 192

func (p *printer) mark(n number) string {
	i := slices.Index(p.marked, n)
	if i < 0 && len(p.marked) > math.MaxInt16 {
		return cmp.Or(n.text, "0")
	} else if i < 0 {
		i, p.marked = len(p.marked), append(p.marked, n)
	}
	return string(firstMark + rune(i))
}

func (p *printer) constant(c graph.Scalar) string {
	if c.DType == tensor.Bool {
		return literal(c)
	}
	c.DType = graph.Arithmetic(c.DType)
	return p.mark(number{Operand, literal(c), c})
}

var integer = regexp.MustCompile(`\b[0-9]+\b`)

func (p *printer) indexNumber(text string, v int64) number {
	if p.kernel.WideIndices {
		return number{Size, text, graph.Scalar{DType: tensor.Int64, Bits: uint64(v)}}
	}
	return number{Size, text, graph.Scalar{DType: tensor.Int32, Bits: uint64(v)}}
}

// subscript prints the index of an element in memory. One without an offset is given a place for it.
func (p *printer) subscript(x sym.Expr) string {
	text := p.index(x)
	if last, size := utf8.DecodeLastRuneInString(text); last >= firstMark && strings.HasSuffix(text[:len(text)-size], plus) {
		return text
	}
	return text + plus + p.mark(p.indexNumber("", 0))
}

// markIndex marks the integers in the text of an index.
func (p *printer) markIndex(text string) string {
	return integer.ReplaceAllStringFunc(text, func(digits string) string {
		v, err := strconv.ParseInt(digits, 10, 64)
		if err != nil {
			return digits
		}
		return p.mark(p.indexNumber(digits, v))
	})
}

// cut returns the numbers that are marked in body, and the pieces of text around them.
func (p *printer) cut(body string) (pieces []string, numbers []number) {
	start := 0
	for at, r := range body {
		if r < firstMark {
			continue
		}
		n, before := p.marked[r-firstMark], body[start:at]
		switch sign := before[max(len(before)-2, 0):]; {
		case n.value.DType.IsFloat():
		case sign == "/ " || sign == "% " || sign == ", ": // The last may be in floor_div or quotient.
			n.role = Divisor
		case n.role == Size && (sign == "+ " || sign == "- "):
			n.role = Offset
		}
		pieces, numbers, start = append(pieces, before), append(numbers, n), at+len(string(r))
	}
	return append(pieces, body[start:]), numbers
}

// Outline returns a text that is equal for files that differ only in numbers up to the given role.
func (f *File) Outline(most Role) string {
	return f.source("", func(n number) string {
		if n.role > most {
			return n.text
		}
		return "#" + n.value.DType.String()
	})
}

// Share takes files of one outline, and makes a parameter of each number in which they differ. They
// then have one source. It changes nothing, and returns false, if that takes too many parameters.
func Share(files []*File) bool {
	var firstUse []int // of each new parameter
	names := make([]string, len(files[0].numbers))
	byValues, counts := map[string]string{}, map[string]int{}
	for i, n := range files[0].numbers {
		if !slices.ContainsFunc(files, func(f *File) bool { return f.numbers[i].value != n.value }) {
			continue
		}
		prefix := [...]string{Operand: "constant", Offset: "offset", Size: "size", Divisor: "size"}[n.role]
		values := []byte(prefix + n.value.DType.String())
		for _, f := range files {
			values = strconv.AppendUint(append(values, ' '), f.numbers[i].value.Bits, 16)
		}
		if byValues[string(values)] == "" {
			byValues[string(values)], firstUse = fmt.Sprint(prefix, counts[prefix]), append(firstUse, i)
			counts[prefix]++
		}
		names[i] = byValues[string(values)]
	}
	if len(firstUse) > maxShared {
		return false
	}
	for _, f := range files {
		for _, i := range firstUse {
			f.params = append(f.params, numberParam(names[i], f.numbers[i].value))
		}
		pieces, numbers := f.pieces[:1:1], []number(nil)
		for i, n := range f.numbers {
			if names[i] == "" {
				pieces, numbers = append(pieces, f.pieces[i+1]), append(numbers, n)
			} else {
				pieces[len(pieces)-1] += names[i] + f.pieces[i+1]
			}
		}
		f.pieces, f.numbers = pieces, numbers
	}
	return true
}

func numberParam(name string, v graph.Scalar) Param {
	size, bits := v.DType.Size(), v.Bits
	if v.DType == tensor.Float32 {
		bits = uint64(math.Float32bits(float32(v.Float())))
	}
	return Param{Kind: NumberParam, Bytes: size, Bits: bits & (1<<(8*size) - 1), cType: kernel.ValueType(v.DType), name: name}
}
