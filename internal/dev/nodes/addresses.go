package nodes

import (
	"context"
	"errors"
	"net/netip"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"

	"github.com/settle-k8s/settle"
)

const poolSize = 1 << 16

// An addressPool makes up Pods' addresses. An EndpointSlice refuses loopback, so
// they are in 198.18.0.0/16, which is reserved for tests and not routed.
type addressPool struct {
	last atomic.Uint32
}

// assign gives pod an address, unless it has one.
func (a *addressPool) assign(ctx context.Context, r settle.Reader, pod *corev1.Pod) (err error) {
	if pod.Status.PodIP != "" {
		return nil
	}
	ip := nodeAddress
	if !pod.Spec.HostNetwork {
		if ip, err = a.unused(ctx, r); err != nil {
			return err
		}
	}
	pod.Status.PodIP, pod.Status.PodIPs = ip, []corev1.PodIP{{IP: ip}}
	pod.Status.HostIP, pod.Status.HostIPs = nodeAddress, []corev1.HostIP{{IP: nodeAddress}}
	return nil
}

// unused counts, so that passes that run at once differ, and skips what Pods of an earlier run hold.
func (a *addressPool) unused(ctx context.Context, r settle.Reader) (string, error) {
	for range poolSize {
		n := a.last.Add(1)
		ip := netip.AddrFrom4([4]byte{198, 18, byte(n >> 8), byte(n)}).String()
		if holders, err := addressed(ip).list(ctx, r, settle.Untracked()); err != nil || len(holders) == 0 {
			return ip, err
		}
	}
	return "", errors.New("every Pod address is taken; delete some Pods")
}
