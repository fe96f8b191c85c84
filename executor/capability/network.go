package capability

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"slices"
	"strconv"
	"sync"

	"github.com/prometheus/procfs"

	"sermo/executor/sandbox"
)

type connection struct {
	Protocol string `json:"protocol"`
	State    string `json:"state"`
	Local    string `json:"local"`
	Remote   string `json:"remote,omitempty"`
	UID      uint64 `json:"uid"`
}

// tcpStates are numbered as in the kernel's tcp_states.h.
var tcpStates = []string{
	"unknown", "established", "syn_sent", "syn_recv", "fin_wait1", "fin_wait2", "time_wait",
	"close", "close_wait", "last_ack", "listen", "closing", "new_syn_recv",
}

func networkConnections(k *call) (report, error) {
	host, err := procfs.NewDefaultFS()
	if err != nil {
		return report{}, err
	}
	var (
		tcp6 procfs.NetTCP
		err2 error
		both sync.WaitGroup // for each, the kernel walks a table that grows with the host's memory
	)
	both.Go(func() { tcp6, err2 = host.NetTCP6() }) //nolint:staticcheck // its successor needs a socket
	tcp4, err1 := host.NetTCP()                     //nolint:staticcheck // the same
	udp4, err3 := host.NetUDP()
	udp6, err4 := host.NetUDP6()
	both.Wait()
	for _, err := range []error{err1, err2, err3, err4} {
		if err != nil && !errors.Is(err, fs.ErrNotExist) { // a host may have no IPv6
			return report{}, fmt.Errorf("cannot list sockets: %w", err)
		}
	}
	address := func(ip net.IP, port uint64) string {
		return net.JoinHostPort(ip.String(), strconv.FormatUint(port, 10))
	}
	state, port := k.Resolved["state"], uint64(k.number("port"))
	var listening, others []connection
	for i, s := range slices.Concat(tcp4, tcp6, procfs.NetTCP(udp4), procfs.NetTCP(udp6)) {
		c := connection{Protocol: "tcp", State: tcpStates[0], Local: address(s.LocalAddr, s.LocalPort), UID: s.UID}
		if s.St < uint64(len(tcpStates)) {
			c.State = tcpStates[s.St]
		}
		if i >= len(tcp4)+len(tcp6) {
			if c.Protocol = "udp"; s.RemPort == 0 {
				c.State = "listen"
			}
		}
		switch {
		case state != "all" && state != c.State, port != 0 && port != s.LocalPort && port != s.RemPort:
		case c.State == "listen":
			listening = append(listening, c)
		default:
			c.Remote = address(s.RemAddr, s.RemPort)
			others = append(others, c)
		}
	}
	return listed("socket", append(listening, others...), k.number("limit")), nil
}

type link struct {
	Name      string   `json:"name"`
	Up        bool     `json:"up"`
	MTU       int      `json:"mtu"`
	MAC       string   `json:"mac,omitempty"`
	Addresses []string `json:"addresses,omitempty"`
	Received  uint64   `json:"received_bytes"`
	Sent      uint64   `json:"sent_bytes"`
	Errors    uint64   `json:"errors"`
	Dropped   uint64   `json:"dropped"`
}

func withNetlink(k *call) (report, error) { return k.inChild(sandbox.Policy{Netlink: true}) }

func networkInterfaces(*call) (report, error) {
	host, err := procfs.NewDefaultFS()
	if err != nil {
		return report{}, err
	}
	interfaces, err1 := net.Interfaces()
	counters, err2 := host.NetDev()
	if err := cmp.Or(err1, err2); err != nil {
		return report{}, fmt.Errorf("cannot list interfaces: %w", err)
	}
	var links []link
	for _, i := range interfaces {
		n := counters[i.Name]
		l := link{i.Name, i.Flags&net.FlagRunning != 0, i.MTU, i.HardwareAddr.String(), nil, n.RxBytes, n.TxBytes, n.RxErrors + n.TxErrors, n.RxDropped + n.TxDropped}
		addresses, _ := i.Addrs() // it may have gone since
		for _, a := range addresses {
			l.Addresses = append(l.Addresses, a.String())
		}
		links = append(links, l)
	}
	return listed("interface", links, len(links)), nil
}
