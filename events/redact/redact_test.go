package redact_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"sermo/events"
	"sermo/events/redact"
)

func TestShapes(t *testing.T) {
	const secret = "Zq8vLm3xTr7wKd2pYn5c" // made up
	for _, text := range []string{
		"postgres://app:%@db/main", "redis://:%@cache:6379", "https://u:p@%@host/", "https://%@git.example/x.git",
		"curl -H 'Authorization: Bearer %' x", `{"Authorization": "Basic %"}`, "Cookie: theme=dark; session=%", "X-Api-Key: %",
		"PGPASSWORD=% psql", "export AWS_SECRET_ACCESS_KEY='a %'", "SECRET_KEY_BASE=% rails", "DB_PASSWORD_PROD=%",
		`{"password": "a b %"}`, `{"secret_key":"%"}`, "client_secret: %", "host=db password=% user=app",
		"https://h/x?a=1&access_token=%&b=2", "https://h/x?sig=%", "tool --password %", "tool --api-key=%", `tool --token "% x"`,
		"ALTER USER a WITH PASSWORD '%'", "CREATE USER a IDENTIFIED BY '%'", "mysql -u root -p% db", "sshpass -p % ssh h",
		"docker login -u a -p %", "redis-cli -h x -a % ping", "curl -u admin:% h", "https://hooks.slack.com/services/T0/B0/%",
		"ghp_%", "sk-%", "eyJhbGciOiJI.%.abc", "-----BEGIN OPENSSH PRIVATE KEY-----\n%\n-----END OPENSSH PRIVATE KEY-----",
		"-----BEGIN RSA PRIVATE KEY-----\n%", "%\n-----END RSA PRIVATE KEY-----", "sermo-unlock-%",
		"postgres://app:Zm9v/%@db", `curl -d "{\"password\":\"%\"}"`, "aws configure set aws_secret_access_key %",
		"echo % | sudo -S true", "echo bob:% | chpasswd", "htpasswd -b f bob %", "openssl enc -aes256 -k %",
		"X-Auth-Key: %", "openssl rsa -passin pass:%", "PGPASSWORD=ab,% psql",
	} {
		got := redact.Clean("failed: " + strings.ReplaceAll(text, "%", secret))
		if strings.Contains(got, secret) || !strings.HasPrefix(got, "failed: ") || !strings.Contains(got, "[redacted]") {
			t.Errorf("%s became %s", text, got)
		}
	}
}

func TestReasonsStayReadable(t *testing.T) {
	for _, text := range []string{
		`nginx: [emerg] unknown directive "servr" in /etc/nginx/nginx.conf:14`,
		`FATAL: password authentication failed for user "app"`, "dial tcp 127.0.0.1:5432: connection refused",
		"docker run -u 1000:1000 -p 80:80 img", "mkdir -p /srv/app", "TOKEN_FILE=/run/token", "http://user@host/path?page=2", "http://host:8080/by/me@example",
	} {
		if got := redact.Clean(text); got != text {
			t.Errorf("%s became %s", text, got)
		}
	}
}

func TestKnownSecrets(t *testing.T) {
	var s redact.Secrets
	s.AddEnv(map[string]string{"LICENCE": "open sesame/42", "LONGER": "open sesame/42 too", "PIN_PASS": `a"b1`, "MODE": "prod", "PIN": "hunter2", "B64": "/K7MDENG", "DATA": "/var/lib/app", "DSN": "pg://u:p%40ssw@h/db"})
	s.AddArgs([]string{"app", "--auth-token", "tok1", "--secret=tok2", "--port", "8080"})
	s.AddURL("https://h/health?code=abcdefgh&page=1234")
	for text, want := range map[string]string{
		"bad open sesame/42 too and open sesame/42": "bad [$LONGER] and [$LICENCE]",
		`GET /open+sesame%2F42, "a\"b1"`:            `GET /[$LICENCE], "[$PIN_PASS]"`,
		"prod /var/lib/app 8080 1234":               "prod /var/lib/app 8080 1234",
		"hunter2 /K7MDENG":                          "[$PIN] [$B64]",
		"p@ssw tok1 tok2 abcdefgh":                  "[redacted] [redacted] [redacted] [redacted]",
	} {
		if got := s.Clean(text); got != want {
			t.Errorf("%s became %s", text, got)
		}
	}
}

func TestClippingSplitsNoSecret(t *testing.T) {
	var s redact.Secrets
	s.AddEnv(map[string]string{"A": "QQQQQQQQQQQQ"})
	for n := events.MaxText/2 - 50; n < events.MaxText/2-20; n++ {
		got := s.Clean(strings.Repeat(".", n) + "QQQQQQQQQQQQ" + strings.Repeat("é", events.MaxText) + " the reason")
		if strings.Contains(got, "Q") || len(got) > events.MaxText || !utf8.ValidString(got) || !strings.Contains(got, "[truncated") || !strings.HasSuffix(got, "the reason") {
			t.Fatalf("at %d: %s", n, got)
		}
	}
}
