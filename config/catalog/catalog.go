// Package catalog holds the built-in profiles, one to a file. The config package
// reads them, and its profile type says what the keys mean.
package catalog

import "embed"

// Files has NAME.yml for each profile.
//
//go:embed *.yml
var Files embed.FS
