package fastproto

import (
	"encoding/binary"

	"google.golang.org/protobuf/encoding/protowire"
)

// A record is a tag with its value. A message is a run of records.
type record struct {
	tag   uint64 // the field's number, shifted left by three, plus the wire type
	value uint64 // a varint, or the length of the content
	end   int    // the length of the whole record
}

func (r record) number() uint64 { return r.tag >> 3 }

func (r record) wireType() protowire.Type { return protowire.Type(r.tag & 7) }

// next returns the first record of data. It is zero unless that is a whole varint or length-delimited one.
func next(data []byte) record {
	var r record
	if len(data) >= 2 && data[0]|data[1] < 0x80 {
		r = record{uint64(data[0]), uint64(data[1]), 2}
	} else {
		tag, tagSize := binary.Uvarint(data)
		value, valueSize := binary.Uvarint(data[max(tagSize, 0):])
		if tagSize <= 0 || valueSize <= 0 {
			return record{}
		}
		r = record{tag, value, tagSize + valueSize}
	}
	switch wireType := r.wireType(); {
	case wireType == protowire.VarintType:
		return r
	case wireType == protowire.BytesType && r.value <= uint64(len(data)-r.end):
		r.end += int(r.value)
		return r
	}
	return record{}
}

// content returns the value of a length-delimited record at the start of data.
func (r record) content(data []byte) []byte { return data[r.end-int(r.value) : r.end] }

// run returns how many records in a row have the tag of r, which is the first of data, and where they end.
func (r record) run(data []byte) (count, end int) {
	for tag := r.tag; r.tag == tag; r = next(data[end:]) {
		count, end = count+1, end+r.end
	}
	return count, end
}

// mapEntry returns the parts of a map's entry. ok is false unless it is a key and then a value.
func mapEntry(entry []byte) (key, value []byte, ok bool) {
	const keyTag, valueTag = 1<<3 | uint64(protowire.BytesType), 2<<3 | uint64(protowire.BytesType)
	first := next(entry)
	rest := entry[first.end:]
	second := next(rest)
	if first.tag != keyTag || second.tag != valueTag || second.end != len(rest) {
		return nil, nil, false
	}
	return first.content(entry), second.content(rest), true
}
