package hub

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"time"

	"sermo/signer"
)

// Identity is one PEM file: a certificate, the fleet's own, and the private key.
// A host's certificate also says what it is called and where the hub is.
type Identity struct {
	Cert tls.Certificate
	CA   *x509.Certificate
}

// ReadIdentity reads a file that enrolment made.
func ReadIdentity(file string) (*Identity, error) {
	raw, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("cannot read the fleet's credentials: %w", err)
	}
	if info, err := os.Stat(file); err == nil && info.Mode()&0o007 != 0 {
		return nil, fmt.Errorf("cannot use %s: any user can read or change it\nrun chmod 600 on it", file)
	}
	id, text := new(Identity), []byte(signer.Tidy(raw))
	if id.Cert, err = tls.X509KeyPair(text, text); err == nil {
		id.CA, err = x509.ParseCertificate(id.Cert.Certificate[len(id.Cert.Certificate)-1])
	}
	if _, ours := id.Cert.PrivateKey.(ed25519.PrivateKey); err == nil && (!ours || !id.CA.IsCA) {
		err = errors.New("sermo fleet did not make it")
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use %s: %w", file, err)
	}
	return id, nil
}

// Key returns the private key.
func (id *Identity) Key() ed25519.PrivateKey { return id.Cert.PrivateKey.(ed25519.PrivateKey) }

// TLS returns the settings with which to dial the hub.
func (id *Identity) TLS() *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(id.CA)
	return &tls.Config{Certificates: []tls.Certificate{id.Cert}, RootCAs: roots, MinVersion: tls.VersionTLS13}
}

// A certificate is withdrawn by striking it from the hub's accounts, not by waiting.
const certificateYears = 30

// issue makes a key, and returns its public half and its identity file. A nil ca
// issues its own certificate.
func issue(ca *Identity, cert *x509.Certificate) (ed25519.PublicKey, []byte, error) {
	public, private, _ := ed25519.GenerateKey(nil) // the system's source does not fail
	cert.NotBefore, cert.NotAfter = time.Now().AddDate(0, 0, -1), time.Now().AddDate(certificateYears, 0, 0)
	cert.KeyUsage |= x509.KeyUsageDigitalSignature
	if slices.Equal(cert.ExtKeyUsage, clientOnly) {
		cert.DNSNames = []string{login(public)}
	}
	parent, key, chain := cert, private, []byte(nil)
	if ca != nil {
		parent, key, chain = ca.CA, ca.Key(), certificatePEM(ca.CA.Raw)
	}
	der, err := x509.CreateCertificate(rand.Reader, cert, parent, public, key)
	if err != nil {
		return nil, nil, err
	}
	secret, err := x509.MarshalPKCS8PrivateKey(private)
	return public, slices.Concat(certificatePEM(der), chain, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: secret})), err
}

func certificatePEM(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

// enrolment tells one enrolment of a name from the next.
func enrolment(key ed25519.PublicKey) string { return fmt.Sprintf("%x", []byte(key[:8])) }

// login is the name in a certificate by which the hub finds its account.
func login(key ed25519.PublicKey) string { return enrolment(key) + ".sermo" }

var clientOnly = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}

func authority() *x509.Certificate {
	return &x509.Certificate{
		Subject: pkix.Name{CommonName: "sermo fleet"},
		IsCA:    true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}
}

func clientCertificate(name string, hubs []*url.URL) *x509.Certificate {
	return &x509.Certificate{Subject: pkix.Name{CommonName: name}, ExtKeyUsage: clientOnly, URIs: hubs}
}

func hubCertificate(nodes []Node) *x509.Certificate {
	cert := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "hub"},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}, // nodes dial each other
	}
	for _, node := range nodes {
		if ip := net.ParseIP(node.Host); ip != nil {
			cert.IPAddresses = append(cert.IPAddresses, ip)
		} else {
			cert.DNSNames = append(cert.DNSNames, node.Host)
		}
	}
	return cert
}
