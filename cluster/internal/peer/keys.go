package peer

import (
	"crypto/ed25519"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"slices"
)

// askForSecond is the server name with which a dialler asks for the listener's second key.
const askForSecond = "second"

// A key is what one secret yields.
type key struct {
	public      ed25519.PublicKey
	private     ed25519.PrivateKey
	certificate *tls.Certificate
}

// A keyring is the keys of a node's secrets: one, or two while the secret is being changed.
type keyring []*key

// SetSecrets replaces the network's one or two secrets. Deriving each key takes some
// tens of milliseconds. Connections that are open outlive a secret that is dropped
// only if their other end knows one that remains: see proofs.go.
func (n *Network) SetSecrets(secrets ...string) error {
	if len(secrets) == 0 || len(secrets) > 2 {
		return errors.New("a cluster takes one secret, or two")
	}
	ring := make(keyring, len(secrets))
	for i, secret := range secrets {
		var err error
		if ring[i], err = deriveKey(secret, n.instance); err != nil {
			return err
		}
	}
	n.keys.Store(&ring)
	return nil
}

// deriveKey returns a key whose certificate names the given Network.instance.
func deriveKey(secret, instance string) (*key, error) {
	const rounds = 200_000
	seed, err := pbkdf2.Key(sha256.New, secret, []byte("rlserver cluster"), rounds, ed25519.SeedSize)
	if err != nil {
		return nil, err
	}
	private := ed25519.NewKeyFromSeed(seed)
	public := private.Public().(ed25519.PublicKey)
	var template x509.Certificate
	template.Subject.CommonName = instance
	der, err := x509.CreateCertificate(rand.Reader, &template, &template, public, private)
	return &key{public, private, &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}}, err
}

// find returns the key with a public half, or nil.
func (ring keyring) find(public any) *key {
	if i := slices.IndexFunc(ring, func(k *key) bool { return k.public.Equal(public) }); i >= 0 {
		return ring[i]
	}
	return nil
}

func baseConfig() *tls.Config {
	return &tls.Config{
		MinVersion:                  tls.VersionTLS13,
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true, // each record is a system call
		// There are no names or authorities to check, only the key.
		ClientAuth:         tls.RequireAnyClientCert,
		InsecureSkipVerify: true,
	}
}

// peerKey returns the key that the other end showed in its handshake, if this end holds it too.
func (n *Network) peerKey(state tls.ConnectionState) (*key, error) {
	if k := n.keys.Load().find(state.PeerCertificates[0].PublicKey); k != nil {
		return k, nil
	}
	return nil, ErrWrongSecret
}

// listenerConfig shows the first key, or the second to a dialler that asks for it.
func (n *Network) listenerConfig() *tls.Config {
	config := baseConfig()
	config.GetCertificate = func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		ring := *n.keys.Load()
		if hello.ServerName == askForSecond {
			return ring[len(ring)-1].certificate, nil
		}
		return ring[0].certificate, nil
	}
	config.VerifyConnection = func(state tls.ConnectionState) error {
		_, err := n.peerKey(state)
		return err
	}
	return config
}

// diallerConfig is for one handshake. It answers with the key that the listener showed.
func (n *Network) diallerConfig(serverName, protocol string) *tls.Config {
	config := baseConfig()
	config.ServerName, config.NextProtos = serverName, []string{protocol}
	var shown *key
	config.VerifyConnection = func(state tls.ConnectionState) (err error) {
		shown, err = n.peerKey(state)
		return err
	}
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return shown.certificate, nil }
	return config
}
