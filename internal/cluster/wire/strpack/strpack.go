// Package strpack makes many short strings with few allocations.
package strpack

import "strings"

const (
	// blockBytes is the most memory that a short string can keep alive.
	blockBytes = 256
	// maxPacked is the longest string that shares a block. It bounds the waste at the end of one.
	maxPacked = blockBytes / 4
)

// A Packer puts strings end to end in small blocks. Use one for each object, so that
// a block dies with its object. The zero value is ready, and must not be copied once used.
type Packer struct{ block strings.Builder }

// String returns a copy of text.
func (p *Packer) String(text []byte) string {
	if len(text) <= 1 || len(text) > maxPacked { // the shortest need no memory at all
		return string(text)
	}
	if len(text) > p.block.Cap()-p.block.Len() {
		p.block.Reset()
		p.block.Grow(blockBytes)
	}
	from := p.block.Len()
	p.block.Write(text)
	return p.block.String()[from:]
}
