package jobspec

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/muster/muster/structs"
)

// ReadQueues reads a queue file. The specs have passed [structs.NewQueueTree], and hold
// only what the file says. What is wrong with the file comes back as an [*Error].
func ReadQueues(name string, r io.Reader) ([]structs.QueueSpec, error) {
	raw, err := io.ReadAll(io.LimitReader(r, structs.MaxSpecBytes+1))
	if err != nil {
		return nil, err
	}
	f := queueFile{newFile(name), map[string]*hclsyntax.Block{}}
	f.kind = "queue"
	var specs []structs.QueueSpec
	if body := f.parse(raw); body != nil {
		specs = f.readTree(body)
	}
	if len(f.faults) > 0 {
		return nil, newError(name, f.faults)
	}
	return specs, nil
}

// IsQueueFile reports whether a file has a queue block at its top, and no job.
func IsQueueFile(raw []byte) bool {
	body := newFile("").parse(raw)
	has := func(kind string) bool {
		return slices.ContainsFunc(body.Blocks, func(block *hclsyntax.Block) bool { return block.Type == kind })
	}
	return body != nil && has("queue") && !has("job")
}

type queueFile struct {
	*file
	blocks map[string]*hclsyntax.Block // by the queue's path
}

func (f *queueFile) readTree(body *hclsyntax.Body) []structs.QueueSpec {
	for _, attribute := range body.Attributes {
		f.fail(attribute.NameRange, `%s is outside any block: a queue file is queue "name" { … }`, attribute.Name)
	}
	var queues, variables []*hclsyntax.Block
	for _, block := range body.Blocks {
		switch block.Type {
		case "queue":
			queues = append(queues, block)
		case "variable":
			variables = append(variables, block)
		default:
			f.fail(block.TypeRange, "unknown block %q: a queue file has queue and variable blocks%s",
				block.Type, didYouMean(block.Type, []string{"queue", "variable"}))
		}
	}
	f.readVariables(variables, nil)
	var specs []structs.QueueSpec
	for _, block := range queues {
		specs = append(specs, f.readQueue("", block))
	}
	if len(f.faults) == 0 {
		f.checkTree(specs)
	}
	return specs
}

func (f *queueFile) readQueue(parent string, block *hclsyntax.Block) structs.QueueSpec {
	spec := structs.QueueSpec{Name: f.label(block)}
	if strings.Contains(spec.Name, "/") {
		f.fail(block.TypeRange, "queue %q: a name has no /, so write one queue block inside the other", spec.Name)
	} else if err := structs.CheckName(spec.Name); err != nil && spec.Name != "" {
		f.fail(block.TypeRange, "%v", err)
	}
	at := path.Join(parent, spec.Name)
	if first := f.blocks[at]; first != nil && spec.Name != "" {
		f.fail(block.TypeRange, "queue %q is already on line %d", at, first.TypeRange.Start.Line)
	}
	f.blocks[at] = block
	f.readAttributes(block, &spec)
	for _, inner := range block.Body.Blocks {
		if inner.Type == "queue" {
			spec.Queues = append(spec.Queues, f.readQueue(at, inner))
		} else {
			f.unknownBlock(block, inner)
		}
	}
	return spec
}

// checkTree puts what is wrong with the tree as a whole on its line.
func (f *queueFile) checkTree(specs []structs.QueueSpec) {
	if len(specs) == 0 {
		f.fail(hcl.Range{}, `there is no queue in it: the least is queue %q {}`, structs.DefaultQueue)
		return
	}
	_, err := structs.NewQueueTree(specs)
	if fault, ok := errors.AsType[*structs.QueueError](err); ok {
		var place hcl.Range
		if block := f.blocks[fault.Path]; block != nil {
			place = block.TypeRange
			if attribute, written := block.Body.Attributes[fault.Field]; written {
				place = attribute.NameRange
			}
		}
		f.fail(place, "%v", fault)
	}
}

// assignAmounts sets a guarantee or a quota from a value such as { gpus = 16 }.
func assignAmounts(target any, value cty.Value) error {
	if !value.Type().IsObjectType() && !value.Type().IsMapType() {
		return errors.New("write it as { gpus = 16 }")
	}
	fields := fieldsOf(target)
	for key, amount := range value.Elements() {
		name := key.AsString()
		field, known := fields[name]
		if !known {
			names := slices.Sorted(maps.Keys(fields))
			return fmt.Errorf("%q is not one of %s%s", name, strings.Join(names, ", "), didYouMean(name, names))
		}
		if amount.IsNull() {
			continue
		}
		if err := assign(field, amount); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}
