package store

import (
	"reflect"
	"runtime"
	"sync"
	"weak"

	kruntime "k8s.io/apimachinery/pkg/runtime"
)

// largeBytes is the encoded size from which a few objects would fill a hot set.
const largeBytes = 64 << 10

// largeForms finds the decoded forms of large objects until the next garbage collection. It
// keeps none of them alive, so it needs no budget. An object that many keys read is then
// decoded once for each collection, and not once for each key, however large it is.
type largeForms struct {
	forms sync.Map // of weak.Pointer[kruntime.Object], by formID
}

type formID struct {
	entry  weak.Pointer[Entry]
	goType reflect.Type
}

func (e *Entry) isLarge() bool {
	body := e.body.Load()
	return body != nil && body.size >= largeBytes
}

func (l *largeForms) get(e *Entry, goType reflect.Type) kruntime.Object {
	if !e.isLarge() {
		return nil
	}
	found, _ := l.forms.Load(formID{weak.Make(e), goType})
	pointer, _ := found.(weak.Pointer[kruntime.Object])
	if form := pointer.Value(); form != nil {
		return *form
	}
	return nil
}

func (l *largeForms) add(e *Entry, form kruntime.Object) {
	id, pointer := formID{weak.Make(e), reflect.TypeOf(form)}, weak.Make(&form)
	l.forms.Store(id, pointer)
	runtime.AddCleanup(&form, func(id formID) { l.forms.CompareAndDelete(id, pointer) }, id)
}
