package contention

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	podresources "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"

	"github.com/berth-sh/berth/pkg/core/request"
)

const (
	// hostPortPrefix starts the name under which a host port is counted, as a resource of which a node has one unit.
	hostPortPrefix = "hostPort "
	// oneUnit is one unit of a resource in Requests.
	oneUnit = 1000
	// smallestAmount is a thousandth of a unit.
	smallestAmount = 1
)

// Requests are the positive amounts, in thousandths, that a pod takes of each resource that the kubelet accounts for.
type Requests map[corev1.ResourceName]int64

func (r Requests) add(other Requests) {
	for name, amount := range other {
		r[name] += amount
	}
}

// ComputeRequests returns the requests and the host ports of pod, and one unit of the pods resource.
func ComputeRequests(pod *corev1.Pod) Requests {
	requests := Requests{corev1.ResourcePods: oneUnit}
	for name, quantity := range ListNodeRequests(pod) {
		requests[name] = quantity.MilliValue()
	}
	for _, port := range ListHostPorts(pod) {
		requests.addHostPort(port)
	}
	return requests
}

// addHostPort adds the resources that make port conflict with the same port number and protocol of another pod, unless
// the two pods bind different specific addresses.
func (r Requests) addHostPort(port corev1.ContainerPort) {
	portResource := corev1.ResourceName(fmt.Sprintf("%s%d/%s", hostPortPrefix, port.HostPort, port.Protocol))
	isWildcardAddress := port.HostIP == "" || port.HostIP == "0.0.0.0"
	if isWildcardAddress {
		r[portResource] = oneUnit
		return
	}
	// A fraction of the port conflicts with the wildcard address, which takes all of it, but not with other addresses.
	r[portResource] = max(r[portResource], smallestAmount)
	// A resource for this address alone conflicts with the same port on the same address.
	addressResource := portResource + corev1.ResourceName(" on "+port.HostIP)
	r[addressResource] = oneUnit
}

// ListNodeRequests returns the positive requests of pod, without Berth's resources, which nodes do not advertise.
func ListNodeRequests(pod *corev1.Pod) corev1.ResourceList {
	list := corev1.ResourceList{}
	for name, quantity := range podresources.PodRequests(pod, podresources.PodResourcesOptions{UseStatusResources: true}) {
		if quantity.Sign() > 0 && !request.IsBerthResource(name) {
			list[name] = quantity
		}
	}
	return list
}

// ListHostPorts returns the ports of the pod's sidecars and containers that are bound on the node, without their names.
func ListHostPorts(pod *corev1.Pod) []corev1.ContainerPort {
	var ports []corev1.ContainerPort
	for i := range pod.Spec.InitContainers {
		container := &pod.Spec.InitContainers[i]
		isSidecar := ptr.Deref(container.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways
		if isSidecar {
			ports = appendHostPorts(ports, container)
		}
	}
	for i := range pod.Spec.Containers {
		ports = appendHostPorts(ports, &pod.Spec.Containers[i])
	}
	return ports
}

func appendHostPorts(ports []corev1.ContainerPort, container *corev1.Container) []corev1.ContainerPort {
	for _, port := range container.Ports {
		if port.HostPort != 0 {
			port.Name = ""
			ports = append(ports, port)
		}
	}
	return ports
}
