package store

import (
	"bytes"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func roundTrip(t failer, base, text []byte, stride int) (delta []byte) {
	t.Helper()
	var r reference
	r.reset(base, stride)
	delta, _ = r.appendDelta(nil, text, math.MaxInt)
	got := make([]byte, len(text))
	if err := applyDelta(got, base, delta); err != nil || !bytes.Equal(got, text) {
		t.Fatalf("the text did not survive: %v\n got %q\nwant %q", err, got, text)
	}
	return delta
}

func TestDeltasRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pieces := rapid.SliceOfN(rapid.SliceOf(rapid.Byte()), 1, 12).Draw(t, "pieces")
		text := rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 60), func(p [][]byte) []byte { return slices.Concat(p...) })
		roundTrip(t, text.Draw(t, "base"), text.Draw(t, "text"), rapid.IntRange(1, 4).Draw(t, "stride"))
	})
}

func TestADeltaCostsAboutWhatDiffers(t *testing.T) {
	a, b, long := noise(1, 1000), noise(2, 1000), noise(3, 200_000)
	for name, c := range map[string]struct {
		base, text string
		atMost     int
	}{
		"the same":            {a, a, 4},
		"a replacement":       {a + "12345" + b, a + "67890" + b, 5 + 8},
		"an insertion":        {a + b, a + "67890" + b, 5 + 10},
		"a move":              {a + b, b + a, 12},
		"a repetition":        {"", a + a, 1000 + 10},
		"nothing in common":   {a, b, 1000 + 2},
		"late in a long text": {long + "12345" + a, long + "67890" + a, 5 + 10},
	} {
		if delta := roundTrip(t, []byte(c.base), []byte(c.text), 3); len(delta) > c.atMost {
			t.Errorf("%s: %d bytes, want at most %d", name, len(delta), c.atMost)
		}
	}
}

func FuzzDeltaRoundTrip(f *testing.F) {
	f.Add([]byte("name: web-1, image: registry/web"), []byte("name: web-22, image: registry/web, registry/web"))
	f.Add([]byte{}, make([]byte, 100))
	f.Fuzz(func(t *testing.T, base, text []byte) { roundTrip(t, base, text, 3) })
}

// FuzzApplyDelta checks that whatever is accepted defines every byte of the text.
func FuzzApplyDelta(f *testing.F) {
	f.Add([]byte("abcdefgh"), []byte{1, 'x', 4<<2 | fromBase, 2, 0, 9<<2 | fromSelf, 2}, uint16(14))
	f.Fuzz(func(t *testing.T, base, delta []byte, size uint16) {
		zeros, ones := make([]byte, size), bytes.Repeat([]byte{1}, int(size))
		if applyDelta(zeros, base, delta) == nil && (applyDelta(ones, base, delta) != nil || !bytes.Equal(zeros, ones)) {
			t.Error("the text depends on what the buffer held before")
		}
	})
}
