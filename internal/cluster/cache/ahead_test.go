package cache

import (
	"errors"
	"fmt"
	goruntime "runtime"
	"slices"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/settle-k8s/settle/internal/cluster/store"
)

func TestDecodingAheadKeepsEachOutcomeInItsPlace(t *testing.T) {
	defer goruntime.GOMAXPROCS(goruntime.GOMAXPROCS(aheadCores))
	var entries []*store.Entry
	var want []string
	outcomes := map[*store.Entry]string{}
	for i := range 2*aheadBatch + 7 {
		outcome := strconv.Itoa(i)
		switch {
		case i%100 == 3:
			outcome = "error"
		case i >= aheadBatch+10 && i < aheadBatch+20: // enough to end every goroutine of one batch
			outcome = "panic"
		}
		e := &store.Entry{}
		entries, want, outcomes[e] = append(entries, e), append(want, outcome), outcome
	}
	decode := decodeAhead(entries, func(e *store.Entry, _ bool) (runtime.Object, error) {
		switch outcomes[e] {
		case "error":
			return &corev1.Secret{}, errors.New("error")
		case "panic":
			panic("panic")
		}
		return &corev1.Secret{Type: corev1.SecretType(outcomes[e])}, nil
	})
	var got []string
	for _, e := range entries {
		func() {
			defer func() {
				if r := recover(); r != nil {
					got = append(got, fmt.Sprint(r))
				}
			}()
			if obj, err := decode(e, true); err != nil {
				got = append(got, err.Error())
			} else {
				got = append(got, string(obj.(*corev1.Secret).Type))
			}
		}()
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %v\nwant %v", got, want)
	}
}
