package hub

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"sermo/config"
	"sermo/config/hostfile"
)

// Fleet is a fleet's folder. Its roster, and not the hub, says which hosts there
// are and how they are labelled.
type Fleet struct {
	Dir      string            `json:"-"`
	Nodes    []Node            `json:"nodes"`
	Operator ed25519.PublicKey `json:"operator"`
	System   ed25519.PublicKey `json:"system"`    // may reload the hub
	Share    uint32            `json:"share_mib"` // of the hub's disk, for each host
	Members  map[string]Member `json:"members"`
	Revoked  []string          `json:"revoked,omitempty"` // hosts that were, as NAME@ENROLMENT
}

// Member is an enrolled host, or a reader of all hosts' events.
type Member struct {
	Key    ed25519.PublicKey `json:"key"`
	Labels map[string]string `json:"labels,omitempty"`
	Reader bool              `json:"reader,omitempty"`
}

// Node is one server of the hub. It listens on three ports, from Port up.
type Node struct {
	Host string `json:"host"`
	Port int    `json:"port"`
}

// What each of a node's ports is for.
const (
	clientPort = iota
	leafPort
	routePort
)

func (n Node) address(use int) string { return net.JoinHostPort(n.Host, strconv.Itoa(n.Port+use)) }

func (n Node) String() string { return n.address(clientPort) }

// ParseNode reads HOST:PORT.
func ParseNode(address string) (Node, error) {
	host, port, _ := net.SplitHostPort(strings.ToLower(address))
	n, _ := strconv.Atoi(port)
	ip := net.ParseIP(host)
	if n < 1 || n+routePort > 65535 || ip.IsUnspecified() || ip == nil && config.CheckName(host) != nil {
		return Node{}, fmt.Errorf("%q is not an address at which hosts can reach a hub, such as hub1.example:4222", address)
	}
	return Node{host, n}, nil
}

const rosterFile = "fleet.json"

// Path returns the path of something in the folder.
func (f *Fleet) Path(names ...string) string { return config.Path(f.Dir).Join(names...) }

// IdentityFile returns where a member's credentials are put.
func (f *Fleet) IdentityFile(name string) string { return f.Path("members", name+".pem") }

// Open reads the roster in dir.
func Open(dir string) (*Fleet, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	f := &Fleet{Dir: dir, Share: DefaultShare, Members: map[string]Member{}}
	text, err := config.ReadFile(f.Path(rosterFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w\nname the fleet's folder with --fleet or SERMO_FLEET, or make one with sermo fleet init", err)
	} else if err != nil {
		return nil, err
	}
	err = json.Unmarshal([]byte(strings.TrimPrefix(string(text), "\uFEFF")), f)
	if err == nil && (len(f.Nodes) == 0 || len(f.Operator) != ed25519.PublicKeySize || len(f.System) != ed25519.PublicKeySize || f.Members == nil) {
		err = errors.New("it lacks nodes, members or keys")
	}
	if err == nil && f.Share == 0 {
		err = errors.New("share_mib must be at least 1")
	}
	for name, m := range f.Members {
		if err = errors.Join(err, config.CheckName(name)); len(m.Key) != ed25519.PublicKeySize {
			err = fmt.Errorf("%q has no key", name)
		}
	}
	if err != nil {
		return nil, &config.Error{File: f.Path(rosterFile), Err: err}
	}
	return f, nil
}

// Hosts returns the names of the hosts, in order.
func (f *Fleet) Hosts() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(f.Members)), func(name string) bool { return f.Members[name].Reader })
}

// token spells a name so that it is one token of a subject.
func token(name string) string { return strings.ReplaceAll(name, ".", "~") }

// Subject returns the subject of a host's log at the hub. The host may be one of Revoked.
func (f *Fleet) Subject(host string) string {
	name, id, revoked := strings.Cut(host, "@")
	if !revoked {
		id = enrolment(f.Members[host].Key)
	}
	return "fleet." + token(name) + "." + id
}

// Sender is the inverse of Subject.
func (f *Fleet) Sender(subject string) string {
	name, id, _ := strings.Cut(strings.TrimPrefix(subject, "fleet."), ".")
	name = strings.ReplaceAll(name, "~", ".")
	if m, enrolled := f.Members[name]; enrolled && enrolment(m.Key) == id {
		return name
	}
	return name + "@" + id
}

// Init makes a fleet's folder, with its keys and the configuration of each node.
func Init(dir string, nodes []Node) (*Fleet, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if entries, _ := os.ReadDir(dir); len(entries) > 0 {
		return nil, fmt.Errorf("cannot make a fleet in %s, which is not empty", dir)
	}
	if strings.ContainsFunc(dir, func(r rune) bool { return r == '\'' || r < ' ' }) {
		return nil, fmt.Errorf("cannot make a fleet in %q: the hub's configuration could not name it", dir)
	}
	f := &Fleet{Dir: dir, Nodes: nodes, Share: DefaultShare, Members: map[string]Member{}}
	if _, err := f.issue(nil, f.Path("ca.pem"), authority()); err != nil {
		return nil, err
	}
	ca, err := ReadIdentity(f.Path("ca.pem"))
	if err != nil {
		return nil, err
	}
	hubKey, err := f.issue(ca, f.Path("hub", "hub.pem"), hubCertificate(nodes))
	if err != nil {
		return nil, err
	}
	if f.Operator, err = f.issue(ca, f.Path("operator.pem"), clientCertificate("operator", nil)); err != nil {
		return nil, err
	}
	if f.System, err = f.issue(ca, f.Path("system.pem"), clientCertificate("system", nil)); err != nil {
		return nil, err
	}
	for i := range nodes {
		err = errors.Join(err, hostfile.WritePrivate(f.NodeFile(i), f.nodeConfiguration(i, hubKey)))
	}
	return f, errors.Join(err, hostfile.WritePrivate(f.Path("hub", "ca.crt"), certificatePEM(ca.CA.Raw)), f.save())
}

func (f *Fleet) issue(ca *Identity, file string, cert *x509.Certificate) (ed25519.PublicKey, error) {
	key, text, err := issue(ca, cert)
	if err != nil {
		return nil, err
	}
	return key, hostfile.WritePrivate(file, text)
}

// Change applies change to the roster in dir, and writes it and the hub's accounts.
func Change(dir string, change func(*Fleet) error) (*Fleet, error) {
	if lock, err := os.Open(dir); err == nil { // if not, Open explains
		defer lock.Close()
		if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
			return nil, err
		}
	}
	f, err := Open(dir)
	if err == nil {
		err = change(f)
	}
	if err != nil {
		return nil, err
	}
	return f, f.save()
}

// Enrol adds a member like m, and writes its IdentityFile.
func (f *Fleet) Enrol(name string, m Member) error {
	ca, err := ReadIdentity(f.Path("ca.pem"))
	if err != nil {
		return err
	}
	var hubs []*url.URL
	for _, node := range f.Nodes {
		hubs = append(hubs, &url.URL{Scheme: "tls", Host: node.address(leafPort)})
	}
	if m.Reader {
		hubs = nil
	}
	m.Key, err = f.issue(ca, f.IdentityFile(name), clientCertificate(name, hubs))
	f.Members[name] = m
	return err
}

// Revoke removes a member, and remembers where a host's log is.
func (f *Fleet) Revoke(name string) error {
	if m, enrolled := f.Members[name]; enrolled && !m.Reader {
		f.Revoked = append(f.Revoked, name+"@"+enrolment(m.Key))
	}
	delete(f.Members, name)
	if err := os.Remove(f.IdentityFile(name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (f *Fleet) save() error {
	roster, err := json.MarshalIndent(f, "", "  ")
	if err != nil {
		return err
	}
	if err := hostfile.WritePrivate(f.AccountsFile(), f.accounts()); err != nil {
		return err
	}
	return hostfile.WritePrivate(f.Path(rosterFile), append(roster, '\n'))
}
