package wire

import (
	"errors"
	"io"
)

const (
	// maxFrameBytes bounds one encoded object or event. etcd stores 1.5 MiB by
	// default and advises no more than 10, which JSON escapes can make six times longer.
	maxFrameBytes = 64 << 20

	// A window starts small, as most watches are quiet, and grows to
	// busyWindowBytes while reads fill it. Only a large frame takes it further,
	// and only until that frame has been consumed.
	minWindowBytes  = 4 << 10
	busyWindowBytes = 128 << 10
)

var errFrameTooLarge = errors.New("an object is larger than the limit of 64 MiB")

// A window holds the part of a stream that has been read and not yet consumed.
// Parsers look at it in place, by offsets from its start, so a frame is not
// copied. Slices of it are valid until the next read.
type window struct {
	src   io.Reader
	buf   []byte
	start int   // buf[start:] is unconsumed
	err   error // why src has ended
}

// windowOver returns a window on data that is all there. It never writes to data.
func windowOver(data []byte) *window { return &window{buf: data, err: io.EOF} }

func (w *window) bytes() []byte { return w.buf[w.start:] }

// take consumes n bytes, which must be in the window.
func (w *window) take(n int) []byte {
	w.start += n
	return w.buf[w.start-n : w.start : w.start]
}

// need reads until the window holds n bytes.
func (w *window) need(n int) error {
	for len(w.bytes()) < n {
		if err := w.more(); err != nil {
			return err
		}
	}
	return nil
}

// atEnd waits for the next byte, and reports whether the stream ended cleanly instead.
func (w *window) atEnd() bool {
	return w.need(1) != nil && w.err == io.EOF //nolint:errorlint // A wrapped EOF is a broken connection.
}

// more reads at least one byte. The end of the stream is [io.ErrUnexpectedEOF].
func (w *window) more() error {
	if len(w.bytes()) > maxFrameBytes {
		return errFrameTooLarge
	}
	for w.err == nil {
		w.makeRoom()
		var n int
		n, w.err = w.src.Read(w.buf[len(w.buf):cap(w.buf)])
		w.buf = w.buf[:len(w.buf)+n]
		if n > 0 {
			return nil
		}
	}
	if w.err == io.EOF { //nolint:errorlint // As in atEnd.
		return io.ErrUnexpectedEOF
	}
	return w.err
}

// shrink lets go of the room that a busy spell took.
func (w *window) shrink() {
	if held := w.bytes(); cap(w.buf) > minWindowBytes && len(held) < minWindowBytes {
		w.buf, w.start = append(make([]byte, 0, minWindowBytes), held...), 0
	}
}

func (w *window) makeRoom() {
	held, size := w.bytes(), cap(w.buf)
	full := len(w.buf) == size
	switch {
	case full && (size < busyWindowBytes || len(held) > size/2):
		w.buf = make([]byte, 0, min(max(2*size, minWindowBytes), maxFrameBytes+minWindowBytes))
	case len(held) == 0 && size > busyWindowBytes:
		w.buf = make([]byte, 0, busyWindowBytes)
	case !full && len(held) > 0:
		return
	}
	w.buf, w.start = append(w.buf[:0], held...), 0
}
