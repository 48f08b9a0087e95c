package launch

import (
	"encoding/json"
	"slices"

	"github.com/muster/muster/structs"
)

// tfConfig is the value of TF_CONFIG.
type tfConfig struct {
	Cluster map[string][]string `json:"cluster"`
	Task    struct {
		Type  string `json:"type"`
		Index int    `json:"index"`
	} `json:"task"`
}

func wireTensorFlow(m *member) (wiring, error) {
	config := tfConfig{Cluster: gangEndpoints(m.Launch)}
	config.Task.Type, config.Task.Index = m.TaskSpec().Name, m.Index
	if unnamed, found := config.Cluster[structs.DefaultTaskName]; found {
		if config.Task.Type == structs.DefaultTaskName {
			config.Task.Type, config.Task.Index = "worker", len(config.Cluster["worker"])+m.Index
		}
		config.Cluster["worker"] = slices.Concat(config.Cluster["worker"], unnamed)
		delete(config.Cluster, structs.DefaultTaskName)
	}
	// An evaluator only reads checkpoints, and nobody must wait for it to answer.
	delete(config.Cluster, "evaluator")

	text, err := json.Marshal(config)
	if !fitsVariable("TF_CONFIG", string(text)) {
		return wiring{}, taskError("TF_CONFIG for %d members is longer than the 128 KiB that Linux allows a variable: use fewer and larger instances", len(m.Job.Members))
	}
	return wiring{defaults: variables{"TF_CONFIG": string(text)}}, err
}
