package config

import (
	"bytes"
	"flag"
	"os"
	"testing"
)

var update = flag.Bool("update", false, "write docs/sermo.schema.json anew")

func TestSchemaIsCurrent(t *testing.T) {
	const file = "../docs/sermo.schema.json"
	if *update {
		if err := os.WriteFile(file, Schema(), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if committed, err := os.ReadFile(file); err != nil || !bytes.Equal(committed, Schema()) {
		t.Errorf("%s is out of date (%v); run go test ./config -run Schema -update", file, err)
	}
}
