package registry

import (
	"crypto/sha256"
	"fmt"

	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/sim/simulator/kinds"
)

// identities hands out UIDs and generated names. Each depends on the seed, on
// the name asked for and on how often that was used, but not on other objects.
// So two runs that create the same things in another order agree on them.
type identities struct {
	seed string
	used map[string]uint64
}

// Seed decides the UIDs and generated names from now on. It counts as a write.
func (r *Registry) Seed(seed string) { r.identities.seed = seed }

func (ids identities) draw(name string, attempt int) [sha256.Size]byte {
	return sha256.Sum256(fmt.Appendf(nil, "%s %s %d %d", ids.seed, name, ids.used[name], attempt))
}

func requestedName(k *kinds.Kind, namespace, name string) string {
	return k.Storage.GroupResource().String() + "/" + namespace + "/" + name
}

func (ids identities) uid(k *kinds.Kind, obj kinds.Object, dryRun bool) types.UID {
	attempt := 0
	if dryRun { // a dry run must not predict the real one
		attempt = 1
	}
	b := ids.draw(requestedName(k, obj.GetNamespace(), obj.GetName()), attempt)
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80 // the marks of a random UUID
	return types.UID(fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:16]))
}

func (ids identities) name(k *kinds.Kind, obj kinds.Object, attempt int) string {
	const alphabet, maxPrefix, suffix = "bcdfghjklmnpqrstvwxz2456789", 58, 5
	name := []byte(obj.GetGenerateName())
	name = name[:min(len(name), maxPrefix)]
	random := ids.draw(requestedName(k, obj.GetNamespace(), obj.GetGenerateName()+"*"), attempt)
	for _, b := range random[:suffix] {
		name = append(name, alphabet[int(b)%len(alphabet)])
	}
	return string(name)
}

// retire keeps the UID and name of a new object from being drawn again.
func (ids identities) retire(k *kinds.Kind, obj kinds.Object) {
	ids.used[requestedName(k, obj.GetNamespace(), obj.GetName())]++
	ids.used[requestedName(k, obj.GetNamespace(), obj.GetGenerateName()+"*")]++
}
