package cli

import (
	"os"
	"strings"
)

// DryRunByEnvironment reports whether SERMO_DRY_RUN forbids changing anything.
func DryRunByEnvironment() bool {
	value := strings.ToLower(os.Getenv("SERMO_DRY_RUN"))
	return value != "" && value != "0" && value != "false"
}
