package jobspec

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"github.com/muster/muster/structs"
)

// WriteQueues returns a queue file that [ReadQueues] reads as specs.
func WriteQueues(specs []structs.QueueSpec) ([]byte, error) {
	file := hclwrite.NewEmptyFile()
	if err := writeQueues(file.Body(), specs); err != nil {
		return nil, err
	}
	return file.Bytes(), nil
}

func writeQueues(body *hclwrite.Body, specs []structs.QueueSpec) error {
	for _, spec := range specs {
		if len(body.Attributes())+len(body.Blocks()) > 0 {
			body.AppendNewline()
		}
		inner, children := body.AppendNewBlock("queue", []string{spec.Name}).Body(), spec.Queues
		spec.Queues = nil
		settings, err := settingsOf(spec)
		if err != nil {
			return err
		}
		for _, name := range slices.Sorted(maps.Keys(settings)) {
			inner.SetAttributeValue(name, settings[name])
		}
		if err := writeQueues(inner, children); err != nil {
			return err
		}
	}
	return nil
}

// settingsOf goes by way of JSON, whose names and spellings are the file's.
func settingsOf(spec structs.QueueSpec) (map[string]cty.Value, error) {
	encoded, err := json.Marshal(spec)
	if err != nil {
		return nil, err
	}
	var value ctyjson.SimpleJSONValue
	if err := value.UnmarshalJSON(encoded); err != nil {
		return nil, err
	}
	settings := value.AsValueMap()
	delete(settings, "name")
	return settings, nil
}
