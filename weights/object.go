package weights

import (
	"bytes"
	"cmp"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"io"
	"runtime"
	"strings"
)

// A machine is what an object file needs to know of the processor that will link it.
type machine struct {
	id        elf.Machine
	address   uint32          // the relocation that stores a 64-bit address
	blobFlags elf.SectionFlag // of the blob's section
	pageSize  int64           // the largest in common use
	// protections are the defences of control flow that a linker turns off for the whole program
	// unless every object claims them. An object without code suits them all.
	protections property
}

// A property is an entry of .note.gnu.property, with its padding.
type property struct{ Type, Size, Bits, _ uint32 }

var (
	x8664Protections   = property{Type: 0xc0000002, Size: 4, Bits: 0b11}  // SHSTK and IBT
	aarch64Protections = property{Type: 0xc0000000, Size: 4, Bits: 0b111} // GCS, PAC and BTI
)

// note returns the contents of a .note.gnu.property that holds p alone.
func (p property) note() any {
	const propertyNote = 5 // NT_GNU_PROPERTY_TYPE_0
	return struct {
		OwnerSize, Size, Type uint32
		Owner                 [4]byte
		Property              property
	}{4, uint32(sizeOf(p)), propertyNote, [4]byte{'G', 'N', 'U'}, p}
}

// largeSection is SHF_X86_64_LARGE. Linkers keep such sections out from between code and
// ordinary data, which must lie within 2 GiB of each other.
const largeSection elf.SectionFlag = 0x10000000

// The machines for which objects can be written, as a manifest names them.
const (
	HostX8664   = "x86_64"
	HostAArch64 = "aarch64"
)

// ParseHost returns the manifest's name for a machine. Empty text means this one.
func ParseHost(text string) (string, error) {
	switch name := cmp.Or(strings.ToLower(text), runtime.GOARCH); name {
	case HostX8664, "x86-64", "amd64":
		return HostX8664, nil
	case HostAArch64, "arm64":
		return HostAArch64, nil
	default:
		return "", fmt.Errorf("cannot write object files for the host %q, only for %s and %s", name, HostX8664, HostAArch64)
	}
}

var machines = map[string]machine{
	HostX8664:   {elf.EM_X86_64, uint32(elf.R_X86_64_64), elf.SHF_ALLOC | largeSection, 4 << 10, x8664Protections},
	HostAArch64: {elf.EM_AARCH64, uint32(elf.R_AARCH64_ABS64), elf.SHF_ALLOC, 64 << 10, aarch64Protections},
}

// blobAlignment is the alignment of the blob once it is linked.
const blobAlignment = 256

// An Object is a relocatable ELF object that holds a blob. It defines one symbol, with hidden
// visibility:
//
//	const struct { const void* data; uint64_t size; } Symbol;
//
// Code reaches the blob through that address because it may lie too far away for a relative one.
type Object struct {
	// Host is the machine that will link it, as [ParseHost] reads it.
	Host   string
	Symbol string
	Size   int64
}

// Write streams the object, with the blob that fill writes. The blob starts at the page-aligned
// fileOffset, so it can be mapped straight from the file.
func (o Object) Write(w io.Writer, fill func(io.Writer) error) (fileOffset int64, err error) {
	host, err := ParseHost(o.Host)
	if err != nil {
		return 0, err
	}
	if o.Symbol == "" || strings.ContainsRune(o.Symbol, 0) {
		return 0, fmt.Errorf("%q cannot name a symbol", o.Symbol)
	}
	head := machines[host].objectHead(o.Symbol, o.Size)
	if _, err := w.Write(head); err != nil {
		return 0, err
	}
	blob := countingWriter{w: w}
	if err := fill(&blob); err != nil {
		return 0, err
	}
	if blob.count != o.Size {
		return 0, fmt.Errorf("%s should hold %d bytes but was given %d", o.Symbol, o.Size, blob.count)
	}
	return int64(len(head)), nil
}

// The object's sections, by index.
const (
	blobSection = 1 + iota
	tableSection
	relocationSection
	stackNoteSection
	propertyNoteSection
	symbolSection
	stringSection
	sectionCount
)

// objectHead returns all of the object but the blob, which comes last.
func (m machine) objectHead(symbol string, size int64) []byte {
	names := []byte{0}
	name := func(text string) uint32 {
		offset := len(names)
		names = append(append(names, text...), 0)
		return uint32(offset)
	}

	const blobSymbol, firstGlobalSymbol = 1, 2
	table := [2]uint64{0, uint64(size)}
	relocation := elf.Rela64{Info: elf.R_INFO(blobSymbol, m.address)}
	symbols := [...]elf.Sym64{
		blobSymbol: {Info: elf.ST_INFO(elf.STB_LOCAL, elf.STT_SECTION), Shndx: blobSection},
		firstGlobalSymbol: {
			Name: name(symbol), Info: elf.ST_INFO(elf.STB_GLOBAL, elf.STT_OBJECT), Other: uint8(elf.STV_HIDDEN),
			Shndx: tableSection, Size: sizeOf(table),
		},
	}
	sections := [sectionCount]elf.Section64{
		blobSection: {
			Name: name(".lrodata"), Type: uint32(elf.SHT_PROGBITS), Flags: uint64(m.blobFlags),
			Addralign: blobAlignment, Size: uint64(size),
		},
		tableSection: {
			Name: name(".data.rel.ro"), Type: uint32(elf.SHT_PROGBITS), Flags: uint64(elf.SHF_ALLOC | elf.SHF_WRITE),
			Addralign: 16,
		},
		relocationSection: {
			Name: name(".rela.data.rel.ro"), Type: uint32(elf.SHT_RELA), Flags: uint64(elf.SHF_INFO_LINK),
			Link: symbolSection, Info: tableSection, Addralign: 8, Entsize: sizeOf(relocation),
		},
		// Without this empty note, the linker makes the program's stack executable.
		stackNoteSection: {Name: name(".note.GNU-stack"), Type: uint32(elf.SHT_PROGBITS), Addralign: 1},
		propertyNoteSection: {
			Name: name(".note.gnu.property"), Type: uint32(elf.SHT_NOTE), Flags: uint64(elf.SHF_ALLOC), Addralign: 8,
		},
		symbolSection: {
			Name: name(".symtab"), Type: uint32(elf.SHT_SYMTAB),
			Link: stringSection, Info: firstGlobalSymbol, Addralign: 8, Entsize: sizeOf(elf.Sym64{}),
		},
		stringSection: {Name: name(".strtab"), Type: uint32(elf.SHT_STRTAB), Addralign: 1},
	}
	contents := []any{
		tableSection: table, relocationSection: relocation, stackNoteSection: []byte{},
		propertyNoteSection: m.protections.note(), symbolSection: symbols, stringSection: names,
	}[tableSection:]

	header := m.fileHeader()
	end := sizeOf(header) + sizeOf(sections)
	for i, content := range contents {
		section := &sections[tableSection+i]
		section.Off, section.Size = end, sizeOf(content)
		end += section.Size
	}
	page := uint64(m.pageSize)
	sections[blobSection].Off = (end + page - 1) / page * page
	padding := make([]byte, sections[blobSection].Off-end)

	var head bytes.Buffer
	for _, part := range append([]any{header, sections}, contents...) {
		_ = binary.Write(&head, binary.LittleEndian, part) // fixed-size values, written to memory
	}
	return append(head.Bytes(), padding...)
}

func (m machine) fileHeader() elf.Header64 {
	header := elf.Header64{
		Type: uint16(elf.ET_REL), Machine: uint16(m.id), Version: uint32(elf.EV_CURRENT),
		Ehsize: uint16(sizeOf(elf.Header64{})), Shoff: sizeOf(elf.Header64{}),
		Shentsize: uint16(sizeOf(elf.Section64{})), Shnum: sectionCount, Shstrndx: stringSection,
	}
	copy(header.Ident[:], elf.ELFMAG)
	header.Ident[elf.EI_CLASS] = byte(elf.ELFCLASS64)
	header.Ident[elf.EI_DATA] = byte(elf.ELFDATA2LSB)
	header.Ident[elf.EI_VERSION] = byte(elf.EV_CURRENT)
	return header
}

func sizeOf(value any) uint64 { return uint64(binary.Size(value)) }

type countingWriter struct {
	w     io.Writer
	count int64
}

func (c *countingWriter) Write(p []byte) (int, error) {
	n, err := c.w.Write(p)
	c.count += int64(n)
	return n, err
}
