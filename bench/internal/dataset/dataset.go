// Package dataset makes objects that vary as a real cluster's do. The same index always gives the
// same object. It knows nothing of how they will be stored.
package dataset

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	teams    = "payments search identity catalog shipping billing growth media risk support data platform mobile ads maps mail chat docs infra ml"
	subjects = "order cart invoice user session price stock review coupon ledger report image video feed token audit quota route tenant " +
		"refund wallet profile device alert ticket contract parcel asset event metric model query"
	roles    = "api worker gateway indexer scheduler sync cache proxy exporter importer frontend consumer notifier store router"
	settings = "URL HOST PORT TIMEOUT RETRIES ENABLED POOL_SIZE TOPIC BUCKET REGION TTL LIMIT MODE KEY_ID"
	// nameAlphabet is the one that Kubernetes draws generated names from.
	nameAlphabet = "bcdfghjklmnpqrstvwxz2456789"
)

// Namespaces returns the namespaces that objects are placed in.
func Namespaces() []string { return strings.Fields(teams) }

// dice are the random choices about one thing.
type dice struct{ *rand.Rand }

// A stream keeps the choices about different sorts of things independent.
type stream uint64

const (
	workloadStream stream = iota
	podStream
	serviceStream
	applicationStream
	configMapStream
	eraStream
)

func newDice(s stream, index int) dice { return dice{rand.New(rand.NewPCG(uint64(s), uint64(index)))} }

func (d dice) word(words string) string {
	all := strings.Fields(words)
	return all[d.IntN(len(all))]
}

func (d dice) between(low, high int) int { return low + d.IntN(high-low+1) }

func (d dice) int32(low, high int) int32 { return int32(d.between(low, high)) }

func (d dice) percent(chance int) bool { return d.IntN(100) < chance }

func (d dice) text(alphabet string, length int) string {
	text := make([]byte, length)
	for i := range text {
		text[i] = alphabet[d.IntN(len(alphabet))]
	}
	return string(text)
}

func (d dice) hex(length int) string { return d.text("0123456789abcdef", length) }

func (d dice) uid() types.UID {
	return types.UID(fmt.Sprintf("%s-%s-4%s-a%s-%s", d.hex(8), d.hex(4), d.hex(3), d.hex(3), d.hex(12)))
}

func (d dice) time() metav1.Time {
	const month = 30 * 24 * 60 * 60
	return metav1.NewTime(time.Date(2025, time.March, 1, 0, 0, d.IntN(month), 0, time.UTC))
}

func (d dice) after(t metav1.Time) metav1.Time {
	return metav1.NewTime(t.Add(time.Duration(d.between(1, 40)) * time.Second))
}

func (d dice) service() string { return d.word(subjects) + "-" + d.word(roles) }

func (d dice) version() string { return fmt.Sprintf("%d.%d.%d", d.IntN(5), d.IntN(40), d.IntN(20)) }

func (d dice) image(team, name string) string {
	return fmt.Sprintf("%s/%s/%s:v%s", d.word("registry.example.com images.example.net eu.containers.example.org"), team, name, d.version())
}

func (d dice) env(count int) []corev1.EnvVar {
	var all []corev1.EnvVar
	taken := map[string]bool{}
	for len(all) < count {
		v := corev1.EnvVar{Name: strings.ToUpper(d.word(subjects)) + "_" + d.word(settings)}
		switch d.IntN(7) {
		case 0:
			v.Value = fmt.Sprintf("https://%s.%s.svc.cluster.local:%d", d.service(), d.word(teams), d.between(8000, 9999))
		case 1:
			v.Value = d.hex(d.between(8, 24))
		case 2:
			v.ValueFrom = &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{
				LocalObjectReference: corev1.LocalObjectReference{Name: d.service()}, Key: d.word("password token dsn api-key"),
			}}
		case 3:
			v.Value = d.word("true false info debug strict eu-west-1 us-east-2")
		case 4:
			v.Value = d.service()
		default:
			v.Value = fmt.Sprint(d.IntN(5000))
		}
		if !taken[v.Name] {
			taken[v.Name] = true
			all = append(all, v)
		}
	}
	return all
}

func (d dice) resources() corev1.ResourceRequirements {
	memory := 64 * d.between(1, 32)
	return corev1.ResourceRequirements{
		Requests: corev1.ResourceList{
			corev1.ResourceCPU:    *resource.NewMilliQuantity(int64(50*d.between(1, 30)), resource.DecimalSI),
			corev1.ResourceMemory: *resource.NewQuantity(int64(memory)<<20, resource.BinarySI),
		},
		Limits: corev1.ResourceList{corev1.ResourceMemory: *resource.NewQuantity(int64(memory)<<21, resource.BinarySI)},
	}
}

// ConfigMap returns the i'th ConfigMap: 1 to 8 kB of random bytes, which nothing can compress.
func ConfigMap(i int) *corev1.ConfigMap {
	d := newDice(configMapStream, i)
	data := make([]byte, d.between(1000, 8000))
	for i := range data {
		data[i] = byte(d.Uint32())
	}
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: d.word(teams), Name: d.service() + "-" + d.hex(10)},
		BinaryData: map[string][]byte{d.word(subjects) + ".bin": data},
	}
}
