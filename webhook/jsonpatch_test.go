package webhook

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/settle-k8s/settle/internal/patch"
)

// The patch is applied with the library that the API server uses.
func TestJSONPatchTurnsAnyValueIntoAnyOther(t *testing.T) {
	values := strings.Fields(`null false 0 1.5 9007199254740993 9007199254740992 "" "a" [] [null] [1] [1,2] [2,1] [[1]] [[1,2]]
		[{"a":1}] [{"a":2,"b":null}] {} {"a":null} {"a":1} {"b":{"c":[]}} {"b":{}} {"a/b":1,"~1":2} {"a/b":{},"~":2} {"":1} {"":{"":2}} {"0":1,"-":2}`)
	decode := func(data []byte) (object patch.Object) {
		if err := utiljson.Unmarshal(data, &object); err != nil {
			t.Fatal(err)
		}
		return object
	}
	for _, from := range values {
		for _, to := range values {
			sent, want := []byte(`{"spec":`+from+`}`), decode([]byte(`{"spec":`+to+`}`))
			data, err := jsonPatch(decode(sent), want)
			if err != nil || (data == nil) != (from == to) {
				t.Fatalf("%s to %s: got the patch %q, %v", from, to, data, err)
			}
			if data == nil {
				continue
			}
			var operations jsonpatch.Patch
			if err := json.Unmarshal(data, &operations); err != nil {
				t.Fatal(err)
			}
			if got, err := operations.Apply(sent); err != nil || !reflect.DeepEqual(decode(got), want) {
				t.Errorf("%s to %s: the patch %s gave %s, %v", from, to, data, got, err)
			}
		}
	}
}
