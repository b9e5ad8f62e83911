package owner

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster/object"
)

// AbandonAnnotation on an owner lists the targets whose children may be left behind if they cannot be deleted.
const AbandonAnnotation = Domain + "/abandon"

// A Name is the NAMESPACE/NAME of a Secret or a ServiceAccount, or is empty.
type Name string

// NameOf returns an empty name for a zero key.
func NameOf(key object.Key) Name {
	if key == (object.Key{}) {
		return ""
	}
	return Name(key.String())
}

// Key is the inverse of NameOf.
func (n Name) Key() object.Key {
	_, key := ID("/" + n).Split()
	return key
}

// A Target says how to reach a cluster, and as whom. The zero value is the operator's own cluster and rights.
type Target struct {
	Kubeconfig     Name   `json:"kubeconfig,omitempty"`
	KubeconfigKey  string `json:"key,omitempty"`
	ServiceAccount Name   `json:"serviceAccount,omitempty"`
}

// IsRemote reports whether t leads out of the operator's own cluster.
func (t Target) IsRemote() bool { return t.Kubeconfig != "" }

func (t Target) String() string {
	where := "this cluster"
	if t.IsRemote() {
		where = "the cluster of Secret " + string(t.Kubeconfig)
	}
	if t.ServiceAccount != "" {
		where += ", as ServiceAccount " + string(t.ServiceAccount)
	}
	return where
}

// A ClusterID tells clusters apart, whatever name leads to them. The operator's own has the zero value.
type ClusterID struct {
	UID    types.UID `json:"uid,omitempty"`    // of its kube-system Namespace, if that may be read
	Server string    `json:"server,omitempty"` // a Digest of its address and its certificate authority
}

// Same reports whether c and other are one cluster.
func (c ClusterID) Same(other ClusterID) bool {
	if c.UID != "" && other.UID != "" {
		return c.UID == other.UID
	}
	return c.Server == other.Server
}

// A Site is a target that an owner has children in, other than the zero one.
type Site struct {
	Target
	Cluster   ClusterID `json:"cluster,omitzero"` // that the target led to when the site was recorded
	Inventory Inventory `json:"inventory,omitempty"`
}

// ID is what the stamps of the site's children say. It is empty for the zero Site.
func (s Site) ID() string {
	if s.Target == (Target{}) {
		return ""
	}
	return Digest(string(s.Kubeconfig), s.KubeconfigKey, string(s.ServiceAccount), s.ClusterName())
}

// ClusterName is the same for all sites in one cluster, and is empty for the operator's own.
func (s Site) ClusterName() string {
	if s.Cluster.UID != "" {
		return string(s.Cluster.UID)
	}
	return s.Cluster.Server
}

// Digest returns a short hash of parts, to be stored.
func Digest(parts ...string) string {
	text, _ := json.Marshal(parts) // strings always encode
	sum := sha256.Sum256(text)
	return base64.RawURLEncoding.EncodeToString(sum[:12])
}

// Site returns the recorded site for target in cluster, or else a new one.
func (r Record) Site(target Target, cluster ClusterID) Site {
	if at := slices.IndexFunc(r.Sites, func(s Site) bool { return s.Target == target && s.Cluster.Same(cluster) }); at >= 0 {
		return r.Sites[at]
	}
	return Site{Target: target, Cluster: cluster}
}

// InventoryOf returns the inventory of site, which may be the zero one.
func (r Record) InventoryOf(site Site) Inventory {
	if site.Target == (Target{}) {
		return r.Inventory
	}
	return r.Site(site.Target, site.Cluster).Inventory
}

// SetInventory stores the inventory of site. A site without one is not recorded.
func (r *Record) SetInventory(site Site, inventory Inventory) {
	if site.Target == (Target{}) {
		r.Inventory = inventory
		return
	}
	site = r.Site(site.Target, site.Cluster)
	r.Sites = slices.DeleteFunc(r.Sites, func(other Site) bool { return other.Target == site.Target && other.Cluster == site.Cluster })
	if site.Inventory = inventory; len(inventory) > 0 {
		r.Sites = append(r.Sites, site)
	}
}
