package config

// Delivery says where events are sent.
type Delivery struct{}
