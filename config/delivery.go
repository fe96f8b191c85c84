package config

// Delivery says where events go besides the journal.
type Delivery struct {
	Subscribers *Subscribers `yaml:"subscribers,omitempty"`
}

// Subscribers opens the stream to NATS clients.
type Subscribers struct {
	Listen Address `yaml:"listen"`
}
