package plan

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// survey does the checks that must come before an encoded manifest is decoded.
func survey(data []byte) error {
	var s surveyor
	if err := s.message(data, (*Manifest)(nil).ProtoReflect().Descriptor(), 0, false); err != nil {
		return err
	}
	if s.records > maxRecords {
		return fmt.Errorf("the manifest's tables have %d records, and the limit is %d", s.records, maxRecords)
	}
	return nil
}

// A surveyor counts messages and listed strings.
type surveyor struct{ records int }

// message refuses what it does not know if the message is strict, which is when a run depends on it.
func (s *surveyor) message(data []byte, message protoreflect.MessageDescriptor, depth int, strict bool) error {
	// A level of steps is two messages, and fewer than ten others lie around and inside them.
	if depth > 2*maxNesting+10 {
		return fmt.Errorf("the manifest's steps are nested past the limit of %d levels", maxNesting)
	}
	strict = strict || message.Name() == "Entry" || message.Name() == "Generation"
	return eachField(data, func(f field) error {
		switch known := message.Fields().ByNumber(f.number); {
		case known == nil && strict:
			return fmt.Errorf("the plan uses field %d of %s, which this release does not know: upgrade aotpack", f.number, message.Name())
		case known == nil:
		case strict && known.Enum() != nil && known.Enum().Values().ByNumber(protoreflect.EnumNumber(f.integer)) == nil:
			return fmt.Errorf("the plan uses value %d of %s, which this release does not know: upgrade aotpack", f.integer, known.FullName())
		case f.wireType != protowire.BytesType:
		case known.Message() != nil:
			s.records++
			return s.message(f.contents, known.Message(), depth+1, strict)
		case known.IsList() && known.Kind() == protoreflect.StringKind:
			s.records++
		}
		return nil
	})
}

// A field is one field of an encoded message.
type field struct {
	number   protowire.Number
	wireType protowire.Type
	encoded  []byte // with its tag
	contents []byte // of a message or string
	integer  uint64 // of a varint
}

func eachField(message []byte, visit func(field) error) error {
	for len(message) > 0 {
		number, wireType, length := protowire.ConsumeField(message)
		if length < 0 {
			return errors.New("a field is malformed")
		}
		f := field{number: number, wireType: wireType, encoded: message[:length]}
		_, tagLength := protowire.ConsumeVarint(message)
		switch wireType {
		case protowire.BytesType:
			f.contents, _ = protowire.ConsumeBytes(message[tagLength:])
		case protowire.VarintType:
			f.integer, _ = protowire.ConsumeVarint(message[tagLength:])
		}
		if err := visit(f); err != nil {
			return err
		}
		message = message[length:]
	}
	return nil
}

func appendField(message []byte, number protowire.Number, contents []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(message, number, protowire.BytesType), contents)
}
