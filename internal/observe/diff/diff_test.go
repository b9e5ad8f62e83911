package diff

import (
	"fmt"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/settle-k8s/settle/internal/engine/owner"
)

func parse(t *testing.T, text string) (obj object) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &obj); err != nil {
		t.Fatal(err)
	}
	return obj
}

func TestAManagerThatOnlyLostAFieldIsNoAuthor(t *testing.T) {
	before := parse(t, `{data: {a: one}}`)
	for managed, want := range map[string]string{
		`{manager: maker, fieldsV1: {"f:data": {}}}, {manager: editor, fieldsV1: {"f:data": {"f:a": {}}}}`: "[editor]",
		`{manager: maker, fieldsV1: {"f:spec": {}}}, {manager: atomic, fieldsV1: {"f:data": {}}}`:          "[atomic]",
	} {
		after := parse(t, `{data: {a: two}, metadata: {managedFields: [`+managed+`]}}`)
		if got := fmt.Sprint(authors(before, after, Fields(before, parse(t, `{data: {a: two}}`)))); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestTheRuntimesOwnAnnotationsAreLeftOut(t *testing.T) {
	annotations := object{owner.HashPrefix + "db": "a", owner.StampPrefix + "db": "b", "operator." + owner.Domain + "/db": "c", "example.com/note": "d"}
	if got, want := Paths(Fields(nil, object{"metadata": object{"annotations": annotations}})), "metadata.annotations[example.com/note]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
