package userkernel

import (
	"debug/elf"
	"encoding/binary"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/aotpack/aotpack/embed"
)

// A Param is a parameter of a compiled kernel.
type Param struct {
	Size  uint32
	Class class
}

// A class is what a module says of a parameter's type. A cubin says nothing.
type class uint8

const (
	unknownClass class = iota
	integerClass       // or a pointer
	floatClass
)

// A module is what a cubin or PTX says of one of its kernels.
type module struct {
	arch   embed.Arch
	params []Param
	Resources
}

var (
	ptxEntry = regexp.MustCompile(`\.entry\s+([\w$]+)\s*(?:\(([^)]*)\))?`)
	ptxParam = regexp.MustCompile(`\.([busf])(8|16|32|64)\b[^\[]*(?:\[\s*(\d+)\s*\])?`)
)

func readPTX(text, entry string) (module, error) {
	ptx, err := embed.ReadPTX(text)
	if err != nil {
		return module{}, err
	}
	var entries []string
	for _, found := range ptxEntry.FindAllStringSubmatch(ptx.Text, -1) {
		if entries = append(entries, found[1]); found[1] != entry {
			continue
		}
		m := module{arch: ptx.Arch, Resources: Resources{StaticSharedBytes: ptx.StaticSharedBytes(entry)}}
		for declaration := range strings.SplitSeq(found[2], ",") {
			if parts := ptxParam.FindStringSubmatch(declaration); parts != nil {
				bits, _ := strconv.Atoi(parts[2])
				count, _ := strconv.Atoi(parts[3])
				class := map[string]class{"u": integerClass, "s": integerClass, "f": floatClass}[parts[1]]
				m.params = append(m.params, Param{uint32(bits / 8 * max(count, 1)), class})
			}
		}
		return m, nil
	}
	return module{}, noEntry(entry, entries)
}

func noEntry(entry string, entries []string) error {
	return fmt.Errorf(`it has no kernel named %s, only %v; a C++ kernel must be declared extern "C" __global__`, entry, entries)
}

// Kinds of a cubin's attributes.
const (
	paramAttribute     = 0x17
	registersAttribute = 0x2f
)

func readCubin(image []byte, entry string) (module, error) {
	file, err := embed.ReadCubin(image)
	if err != nil {
		return module{}, err
	}
	m := module{arch: file.Arch}

	symbols, _ := file.Symbols()
	var entries []string
	index := 0
	for i, symbol := range symbols {
		const entryFlag = 0x10
		if elf.ST_TYPE(symbol.Info) == elf.STT_FUNC && symbol.Other&entryFlag != 0 {
			if entries = append(entries, symbol.Name); symbol.Name == entry {
				index = i + 1 // Symbols leaves out the null one.
			}
		}
	}
	if index == 0 {
		return module{}, noEntry(entry, entries)
	}

	sizes := map[int]uint32{}
	for _, data := range file.Attributes(".nv.info."+entry, paramAttribute, 12) {
		sizes[int(binary.LittleEndian.Uint16(data[4:]))] = binary.LittleEndian.Uint32(data[8:]) >> 18
	}
	for ordinal := range len(sizes) {
		m.params = append(m.params, Param{Size: sizes[ordinal]})
	}
	for _, data := range file.Attributes(".nv.info", registersAttribute, 8) {
		if int(binary.LittleEndian.Uint32(data)) == index {
			m.Registers = int(binary.LittleEndian.Uint32(data[4:]))
		}
	}
	m.StaticSharedBytes = file.StaticSharedBytes(entry)
	return m, nil
}
