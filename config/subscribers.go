package config

// Subscribers opens the stream to NATS clients.
type Subscribers struct {
	Listen Address `yaml:"listen"`
}

// Nats is the settings of the embedded NATS server.
type Nats struct {
	Subscribers *Subscribers `yaml:"subscribers,omitempty"`
}
