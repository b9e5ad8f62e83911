package store

import (
	"math"
	"slices"
)

const (
	dictionaryBytes = 48 << 10
	// A new dictionary is sampled once leaders have cost this many times the size of the old one.
	// That bounds the share of memory and time that goes to dictionaries.
	resampleFactor = 8
	maxSamples     = 32
	trialObjects   = 16
	// keptEditions is how many dictionaries may be in use before the oldest one's objects are repacked.
	keptEditions = 4
	// leaderStride is wide because a leader is indexed for a few followers, and a dictionary for thousands.
	leaderStride = 3
)

// A packer compresses the objects of one store. It is not safe for concurrent use.
type packer struct {
	current *lexicon // nil until an object that is small enough has come
	spent   int      // bytes of leaders since the last trial

	// A successor to the dictionary is first sampled, and then tried on other objects.
	sample     []byte
	samples    int
	rival      *lexicon
	trials     int
	ownBytes   int
	rivalBytes int
}

// A lexicon is a dictionary prepared for use.
type lexicon struct {
	blob *blob
	reference
}

func newLexicon(text []byte, edition uint8) *lexicon {
	l := &lexicon{blob: &blob{data: slices.Clone(text), size: uint32(len(text)), edition: edition, role: dictionary}}
	l.reset(l.blob.data, 1)
	return l
}

// scratch is the memory that one read or write works in.
type scratch struct {
	workspace
	reference            reference
	indexed              *blob // the leader that reference was made of
	asFollower, asLeader []byte
	blanked              []byte
}

// follow makes asFollower the delta from a leader to text, unless that is longer than limit.
func (s *scratch) follow(b *blob, text []byte, limit int) (ok bool) {
	base, err := s.expand(b)
	if err != nil {
		return false
	}
	if s.indexed != b {
		s.reference.reset(base, leaderStride)
	}
	s.indexed, s.reference.text = b, base // the same text may have been expanded anew
	s.asFollower, ok = s.reference.appendDelta(s.asFollower[:0], text, limit)
	return ok
}

// pack compresses text against the leader of a similar object, if that pays, or else as a leader.
// similar may be nil. akin says that the two have the same owners: an object that is the first of its
// family becomes its leader, and does not follow an unrelated object.
func (p *packer) pack(text []byte, similar *blob, akin bool, s *scratch) *blob {
	if similar != nil && similar.role == follower {
		similar = similar.base
	}
	if similar == nil || p.outdated(similar) {
		return p.lead(text, p.leaderDelta(text, s), s)
	}
	if !akin {
		alone := p.leaderDelta(text, s)
		if !s.follow(similar, text, len(alone)*2/3) {
			return p.lead(text, alone, s)
		}
		return newBlob(follower, similar, len(text), s.asFollower)
	}

	// What the leader cost is a fair guess at what leading would cost, and saves finding out.
	ok := s.follow(similar, text, len(text))
	if cost := len(s.asFollower); !ok || cost > similar.stored()/2 || cost > len(text)/4 {
		if alone := p.leaderDelta(text, s); !ok || cost > len(alone)*4/5 {
			return p.lead(text, alone, s)
		}
	}
	return newBlob(follower, similar, len(text), s.asFollower)
}

func (p *packer) leaderDelta(text []byte, s *scratch) []byte {
	if p.current == nil && len(text) <= dictionaryBytes {
		p.current = newLexicon(text, 0)
	}
	against := &s.reference
	if p.current != nil {
		against = &p.current.reference
	} else {
		against.reset(nil, 1)
		s.indexed = nil
	}
	s.asLeader, _ = against.appendDelta(s.asLeader[:0], text, math.MaxInt)
	return s.asLeader
}

func (p *packer) lead(text, delta []byte, s *scratch) *blob {
	if p.current == nil {
		return newBlob(leader, nil, len(text), delta)
	}
	b := newBlob(leader, p.current.blob, len(text), delta)
	p.learn(text, len(delta), s)
	return b
}

// learn keeps the dictionary good as the data drifts. It replaces it only for a clear gain, since
// the old one lives on for the objects that were packed against it.
func (p *packer) learn(text []byte, cost int, s *scratch) {
	switch {
	case p.spent < resampleFactor*len(p.current.text):
		p.spent += cost
	case p.rival == nil:
		p.sample = append(p.sample, text[:min(len(text), dictionaryBytes/2, dictionaryBytes-len(p.sample))]...)
		if p.samples++; p.samples == maxSamples || len(p.sample) == dictionaryBytes {
			p.rival, p.sample = newLexicon(p.sample, p.edition()+1), nil
		}
	default:
		s.asFollower, _ = p.rival.appendDelta(s.asFollower[:0], text, math.MaxInt)
		p.ownBytes += cost
		p.rivalBytes += len(s.asFollower)
		if p.trials++; p.trials < trialObjects {
			return
		}
		winner := p.current
		if p.rivalBytes < p.ownBytes*7/8 {
			winner = p.rival
		}
		*p = packer{current: winner}
	}
}

func (p *packer) edition() uint8 {
	if p.current == nil {
		return 0
	}
	return p.current.blob.edition
}

// outdated reports whether b holds on to a dictionary that should be let go.
func (p *packer) outdated(b *blob) bool {
	return p.edition()-b.edition >= keptEditions
}
