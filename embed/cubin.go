package embed

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"math"
	"strings"
)

// A Cubin is a compiled module.
type Cubin struct {
	*elf.File
	Arch Arch
	// Driver is the oldest that loads it.
	Driver Version
}

// The sections .nv.info and .nv.compat are lists of attributes: a format, a kind and 16 bits, which
// are the value or, for one format, the size of the value that follows.
const (
	sizedFormat       = 4
	specificAttribute = 0x09 // in .nv.compat
	toolkitAttribute  = 0x37 // in a kernel's .nv.info: 129 for 12.9
)

// ReadCubin parses a cubin.
func ReadCubin(image []byte) (*Cubin, error) {
	const versionOffset, flagsOffset = 20, 48
	if image = bytes.Clone(image); len(image) > flagsOffset {
		// Older cubins have the toolkit's version here, which debug/elf refuses.
		binary.LittleEndian.PutUint32(image[versionOffset:], uint32(elf.EV_CURRENT))
	}
	file, err := elf.NewFile(bytes.NewReader(image))
	if err != nil || file.Machine != elf.EM_CUDA || file.Class != elf.ELFCLASS64 {
		return nil, errors.New("it is not a cubin; make one with nvcc --cubin")
	}
	c := &Cubin{File: file}
	c.Arch = c.arch(image[flagsOffset], image[flagsOffset+1])
	c.Driver = c.Arch.driverFor(c.toolkit())
	return c, nil
}

// arch takes the two low bytes of the header's flags, which version 8 of the format exchanged.
func (c *Cubin) arch(capability, flags byte) Arch {
	if c.ABIVersion >= 8 {
		capability, flags = flags, capability
	}
	arch := archOf(int(capability))
	// CUDA 12 marks specific code by a flag, and 13 by an attribute. A family shows only in the
	// assembler's command line.
	const specificFlag = 8
	specific := c.Attributes(".nv.compat", specificAttribute, 2)
	switch {
	case flags&specificFlag != 0, len(specific) > 0 && specific[0][0] != 0:
		arch.Suffix = "a"
	case bytes.Contains(c.contents(".note.nv.tkinfo"), []byte("-arch "+arch.String()+"f")):
		arch.Suffix = "f"
	}
	return arch
}

func (c *Cubin) toolkit() Version {
	for _, section := range c.Sections {
		if !strings.HasPrefix(section.Name, ".nv.info.") {
			continue
		}
		if found := c.Attributes(section.Name, toolkitAttribute, 4); len(found) > 0 {
			release := int(binary.LittleEndian.Uint16(found[0]))
			return cuda(release/10, release%10)
		}
	}
	return OldestDriver
}

// StaticSharedBytes returns the size of a kernel's shared variables.
func (c *Cubin) StaticSharedBytes(entry string) int {
	section := c.Section(".nv.shared." + entry)
	if section == nil {
		return 0
	}
	size := int(min(section.Size, math.MaxInt32))
	if c.Arch.Major >= 9 { // The section counts what the driver reserves.
		size -= 1024
	}
	return max(size, 0)
}

// Attributes returns the values of a section's attributes that have the given kind and size.
func (c *Cubin) Attributes(section string, kind byte, size int) (found [][]byte) {
	for rest := c.contents(section); len(rest) >= 4; {
		start, end := 2, 4
		if rest[0] == sizedFormat {
			start, end = 4, min(4+int(binary.LittleEndian.Uint16(rest[2:])), len(rest))
		}
		if rest[1] == kind && end-start == size {
			found = append(found, rest[start:end])
		}
		rest = rest[end:]
	}
	return found
}

// contents returns nothing for a section that is absent or damaged.
func (c *Cubin) contents(name string) (data []byte) {
	if section := c.Section(name); section != nil {
		data, _ = section.Data()
	}
	return data
}
