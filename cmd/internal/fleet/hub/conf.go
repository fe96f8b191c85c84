package hub

import (
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// NodeFile returns the path of the configuration of Nodes[i].
func (f *Fleet) NodeFile(i int) string { return f.Path("hub", fmt.Sprintf("node%d.conf", i+1)) }

// AccountsFile returns the path of the one file that each node needs anew when
// the roster changes.
func (f *Fleet) AccountsFile() string { return f.Path("hub", "accounts.conf") }

func (f *Fleet) nodeConfiguration(i int, hubKey ed25519.PublicKey) []byte {
	node := f.Nodes[i]
	files := fmt.Sprintf("cert_file: '%s', key_file: '%[1]s', ca_file: '%s', min_version: '1.3', timeout: 10", f.Path("hub", "hub.pem"), f.Path("hub", "ca.crt"))
	text := fmt.Appendf(nil, `# A node of a sermo fleet's hub, for nats-server -c or sermod's fleet.hub.
server_name: node%d
listen: '%s'
max_payload: %d
ping_interval: 5s
jetstream: {store_dir: '%s'}
tls: {%s, verify_and_map: true}
leafnodes: {
  listen: '%s'
  compression: off
  authorization: {timeout: 10}
  tls: {%[5]s, verify_and_map: true}
}
include accounts.conf
`, i+1, node.address(clientPort), MaxPayload, f.Path("store", fmt.Sprint("node", i+1)), files, node.address(leafPort))
	if len(f.Nodes) == 1 {
		return text
	}
	var routes []string
	for _, peer := range f.Nodes {
		routes = append(routes, "'nats://"+peer.address(routePort)+"'")
	}
	pin, _ := x509.MarshalPKIXPublicKey(hubKey) // it knows this kind of key
	return fmt.Appendf(text, `cluster: {
  name: hub
  listen: '%s'
  routes: [%s]
  ping_interval: 2s
  # The pin keeps out every other certificate that the fleet has issued.
  tls: {%s, pinned_certs: ['%x']}
}
`, node.address(routePort), strings.Join(routes, ", "), files, sha256.Sum256(pin))
}

// accounts puts each member alone in an account. Permissions on subjects would not
// do: a server sends its reply, with its own rights, to any subject that it is given.
func (f *Fleet) accounts() []byte {
	var members, imports strings.Builder
	const exports = `{service: 'fleet.>'}, {service: '$JS.API.>', response_type: stream, response_threshold: 1h}, {service: '$JS.ACK.>'}`
	from := func(subject, to string) string {
		return fmt.Sprintf("{service: {account: FLEET, subject: '%s'}, to: '%s'}", subject, to)
	}
	for _, name := range slices.Sorted(maps.Keys(f.Members)) {
		m := f.Members[name]
		account := f.account(name)
		fmt.Fprintf(&members, "  '%s': {users: [{user: '%s'}], ", account, login(m.Key))
		if m.Reader {
			var api []string
			for _, verb := range []string{".CONSUMER.INFO", ".CONSUMER.MSG.NEXT"} {
				subject := verb + "." + Stream + "." + token(name)
				api = append(api, from("$JS.API"+subject, APIPrefix+subject))
			}
			for _, acks := range []string{"$JS.ACK.", "$JS.ACK.*.*."} { // the two forms of the subject
				subject := acks + Stream + "." + token(name) + strings.Repeat(".*", 5)
				api = append(api, from(subject, subject))
			}
			fmt.Fprintf(&members, "imports: [%s]}\n", strings.Join(api, ", "))
			continue
		}
		fmt.Fprintf(&members, "exports: [{service: %s}], imports: [%s, %s]}\n", AskSubject,
			from(f.Subject(name), LogSubject), from("$JS.API.DIRECT.GET."+Stream+"."+f.Subject(name), LastSubject))
		fmt.Fprintf(&imports, "    {service: {account: '%s', subject: %s}, to: '%s'}\n", account, AskSubject, askSubject(name))
	}
	return fmt.Appendf(nil, "# Written by sermo fleet, from fleet.json.\nsystem_account: SYSTEM\naccounts: {\n  SYSTEM: {users: [{user: '%s'}]}\n  FLEET: {jetstream: enabled, users: [{user: '%s', permissions: {publish: {deny: 'fleet.>'}}}], exports: [%s], imports: [\n%s  ]}\n%s}\n",
		login(f.System), login(f.Operator), exports, &imports, &members)
}

// account is new with each enrolment, since a reload does not disconnect a leaf node.
func (f *Fleet) account(name string) string {
	return token(name) + "-" + enrolment(f.Members[name].Key)
}

func askSubject(host string) string { return AskSubject + "." + token(host) }

// APIPrefix is where a reader finds the JetStream API. In its own account the
// server itself would answer on the usual one.
const APIPrefix = "FLEET.API"
