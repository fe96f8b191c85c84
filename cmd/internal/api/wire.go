package api

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/textproto"
	"net/url"
	"strconv"
	"strings"
)

// This is as much of HTTP/1.1 as one call of sermod takes. Linking net/http, and
// TLS with it, makes every short command about 5% slower.

// The methods of the API.
const (
	GET  = "GET"
	POST = "POST"
)

// formatCall returns a call after which the daemon closes the connection.
func formatCall(method, path string, asAgent bool, body any) ([]byte, error) {
	target, err := url.ParseRequestURI(path) // which refuses line breaks
	var payload []byte
	if body != nil && err == nil {
		payload, err = json.Marshal(body)
	}
	if err != nil {
		return nil, err
	}
	call := fmt.Appendf(nil, "%s %s HTTP/1.1\r\nHost: sermo\r\nConnection: close\r\nContent-Length: %d\r\n", method, target.RequestURI(), len(payload))
	if asAgent {
		call = append(call, RoleHeader+": agent\r\n"...)
	}
	return append(append(call, "\r\n"...), payload...), nil
}

// readAnswer returns an answer's status and its body. A body that is cut short
// ends in io.ErrUnexpectedEOF.
func readAnswer(conn io.Reader) (status int, body io.Reader, err error) {
	text := textproto.NewReader(bufio.NewReader(conn))
	line, err := text.ReadLine()
	if err != nil {
		return 0, nil, err
	}
	_, line, _ = strings.Cut(line, " ")
	code, _, _ := strings.Cut(line, " ")
	if status, err = strconv.Atoi(code); err != nil {
		return 0, nil, err
	}
	header, err := text.ReadMIMEHeader()
	if err != nil {
		return 0, nil, err
	}
	b := &answerBody{text: text, chunked: header.Get("Transfer-Encoding") == "chunked"}
	if !b.chunked {
		b.left, err = strconv.ParseUint(header.Get("Content-Length"), 10, 63)
	}
	return status, b, err
}

type answerBody struct {
	text    *textproto.Reader
	chunked bool   // more chunks follow
	left    uint64 // of the body, or of this chunk
}

func (b *answerBody) Read(p []byte) (n int, err error) {
	for b.left == 0 && b.chunked {
		size, err := b.text.R.ReadString('\n')
		if size == "\r\n" { // the end of the chunk before
			continue
		}
		if err == nil {
			b.left, err = strconv.ParseUint(strings.TrimSpace(size), 16, 63)
		}
		if err != nil {
			return 0, io.ErrUnexpectedEOF
		}
		b.chunked = b.left > 0
	}
	if b.left == 0 {
		return 0, io.EOF
	}
	if n, err = b.text.R.Read(p[:min(uint64(len(p)), b.left)]); err != nil {
		err = io.ErrUnexpectedEOF
	}
	b.left -= uint64(n)
	return n, err
}
