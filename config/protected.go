package config

import (
	"path/filepath"
	"slices"
	"strings"
)

// lifelines are the units, init scripts and programs without which a host cannot
// be reached or mended.
var lifelines = []string{
	"ssh", "sshd", "sshd-*", "ssh@*", "sshd@*", "dropbear", "*getty", "*getty@*", "agetty.*",
	"systemd", "systemd-*", "init", "openrc*", "runit", "runit-init", "runsvdir", "s6-svscan",
	"dbus", "dbus-*", "udev", "udevd", "*logind", "polkit", "polkitd", "user@*",
	"network", "networking", "net.*", "ifup@*", "NetworkManager*", "network-manager", "connman", "connmand", "wicked*",
	"dhclient", "dhcpcd*", "wpa_supplicant*", "iwd", "resolvconf", "wg-quick@*", "openvpn*", "tailscaled",
	"firewalld", "nftables", "iptables", "ip6tables", "netfilter-persistent", "ufw",
	"docker", "dockerd", "docker-proxy", "containerd", "containerd-shim*", "runc", "crun", "conmon",
	"crio", "cri-o", "podman", "kubelet", "k3s", "k3s-agent", "lxd", "incusd",
	"sermod",
}

// IsLifeline reports whether a unit, init script or program of this name keeps a host reachable.
func IsLifeline(name string) bool { return MatchesAny(lifelines, name) }

// Protected reports whether the service is one that keeps the host reachable:
// sshd, the init system's own, the network, the container runtime or sermod. It
// goes by what the service resolved to, never by what it is called.
func (s *Service) Protected() bool {
	names := []string{s.Uses, s.OpenRC, strings.TrimSuffix(s.Unit, filepath.Ext(s.Unit))}
	var programs []string
	if s.Identity != nil {
		programs = append(programs, string(s.Identity.Exe))
	}
	if s.Command != nil {
		programs = append(programs, s.Command[0])
	}
	if s.Script != nil {
		programs = append(programs, s.Script.Start[0])
	}
	for _, program := range programs {
		actual, _ := filepath.EvalSymlinks(program)
		names = append(names, filepath.Base(program), filepath.Base(actual))
	}
	return slices.ContainsFunc(names, IsLifeline)
}
