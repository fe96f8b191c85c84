package api

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"
)

func TestNetHTTPReadsACall(t *testing.T) {
	call, err := formatCall(POST, "/v1/status/a%2Fb c?x=%0A", true, struct{}{})
	if err != nil {
		t.Fatal(err)
	}
	r, err := http.ReadRequest(bufio.NewReader(bytes.NewReader(call)))
	if err != nil {
		t.Fatal(err)
	}
	if body, _ := io.ReadAll(r.Body); r.URL.Path != "/v1/status/a/b c" || r.FormValue("x") != "\n" || r.Header.Get(RoleHeader) != "agent" || !r.Close || string(body) != "{}" {
		t.Errorf("%+v %q", r, body)
	}
	if _, err := formatCall(GET, "/v1/events?x=\r\nSermo-Role: none", true, nil); err == nil {
		t.Error("a path became a header")
	}
}

// An answer that net/http wrote is read whole, and no part of one passes for the whole.
func TestAnswerIsWholeOrAnError(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var parts []io.Reader
		texts := rapid.SliceOfN(rapid.StringMatching(`[0a\r\n]{1,20}`), 1, 4).Draw(t, "parts")
		for _, text := range texts {
			parts = append(parts, strings.NewReader(text))
		}
		want := strings.Join(texts, "")
		answer := http.Response{StatusCode: http.StatusConflict, ProtoMajor: 1, ProtoMinor: 1, ContentLength: int64(len(want))}
		if answer.Body = io.NopCloser(struct{ io.Reader }{io.MultiReader(parts...)}); rapid.Bool().Draw(t, "chunked") {
			answer.ContentLength, answer.TransferEncoding = -1, []string{"chunked"}
		}
		var wire bytes.Buffer
		if err := answer.Write(&wire); err != nil {
			t.Fatal(err)
		}
		for n := range wire.Len() + 1 {
			var got []byte
			status, body, err := readAnswer(iotest.HalfReader(bytes.NewReader(wire.Bytes()[:n])))
			if err == nil {
				got, err = io.ReadAll(body)
			}
			if err == nil && (string(got) != want || status != answer.StatusCode) || err != nil && n == wire.Len() {
				t.Fatalf("%q gives %d %q, %v", wire.Bytes()[:n], status, got, err)
			}
		}
	})
}
