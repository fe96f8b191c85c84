// Package sdk speaks to each provider through its own SDK. Those take minutes to
// compile, so only the program imports this package.
package sdk

import (
	"net/http"

	"sermo/cmd/internal/model"
)

// Open is a [model.Opener] for every provider.
func Open(c *model.Choice, client *http.Client, system string, tools []model.Tool) (model.Dialect, error) {
	open := map[string]model.Opener{"anthropic": openAnthropic, "openai": openOpenAI, "ollama": openOllama}[c.Provider]
	return open(c, client, system, tools)
}
