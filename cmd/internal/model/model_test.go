package model

import "testing"

func TestAKeyMadeOfWordsIsMasked(t *testing.T) {
	for key, want := range map[string]string{"correct-horse": "[redacted]", "hunter2": "[redacted]", "Ollama": "Ollama", "none": "none"} {
		t.Setenv("OPENAI_API_KEY", key)
		if got := Mask(key); got != want {
			t.Errorf("%q became %q, want %q", key, got, want)
		}
	}
}
