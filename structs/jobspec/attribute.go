package jobspec

import (
	"encoding"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/gocty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"github.com/muster/muster/structs"
)

// notAttributes are the fields that come from a block's name, from inner blocks
// and from the submitter.
var notAttributes = []string{"name", "tasks", "queues", "submit_dir", "original_count"}

// neverZero are the attributes whose zero would be taken for "left out".
var neverZero = []string{"weight", "default_time_limit", "max_time_limit", "cpus", "memory", "min_count", "max_parallel"}

// Attributes lists what a "job", a "task" or a "queue" block may set.
func Attributes(block string) []string {
	spec := map[string]any{"job": &Job{}, "task": &structs.TaskSpec{}, "queue": &structs.QueueSpec{}}[block]
	return slices.Sorted(maps.Keys(fieldsOf(spec)))
}

// fieldsOf maps attribute names to the fields of the struct that spec points to.
func fieldsOf(spec any) map[string]reflect.Value {
	fields := map[string]reflect.Value{}
	value := reflect.ValueOf(spec).Elem()
	for _, field := range reflect.VisibleFields(value.Type()) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); !field.Anonymous && !slices.Contains(notAttributes, name) {
			fields[name] = value.FieldByIndex(field.Index)
		}
	}
	return fields
}

// readAttributes sets the fields of spec from a block, except those that are set
// already.
func (f *file) readAttributes(block *hclsyntax.Block, spec any) {
	fields := fieldsOf(spec)
	for name, attribute := range block.Body.Attributes {
		if field, known := fields[name]; !known {
			f.unknownAttribute(block, attribute)
		} else if field.IsZero() {
			f.readAttribute(attribute, field)
		}
	}
}

func (f *file) readAttribute(attribute *hclsyntax.Attribute, field reflect.Value) {
	name := attribute.Name
	value, ok := f.evaluate(name, attribute.Expr)
	if !ok || value.IsNull() {
		return
	}
	switch err := assign(field, value); {
	case err != nil:
		f.fail(attribute.NameRange, "%s: %v", name, err)
	case field.IsZero() && slices.Contains(neverZero, name):
		f.fail(attribute.NameRange, "%s: it must be above 0: leave it out for the default", name)
	case field.IsZero() && name == "indexes":
		f.fail(attribute.NameRange, `indexes: it names no instance: write it as "1,5-9"`)
	}
}

func (f *file) unknownAttribute(block *hclsyntax.Block, attribute *hclsyntax.Attribute) {
	name := attribute.Name
	for _, other := range []string{"job", "task"} {
		if block.Type != "queue" && slices.Contains(Attributes(other), name) {
			f.fail(attribute.NameRange, "%s belongs in a %s block, not in a %s block", name, other, block.Type)
			return
		}
	}
	known := Attributes(block.Type)
	advice := didYouMean(name, known)
	if advice == "" {
		advice = ": it takes " + strings.Join(known, ", ")
	}
	f.fail(attribute.NameRange, "unknown attribute %q in a %s block%s", name, block.Type, advice)
}

func (f *file) unknownBlock(outer, block *hclsyntax.Block) {
	switch {
	case slices.Contains(Attributes(outer.Type), block.Type):
		f.fail(block.TypeRange, "%s is an attribute, not a block: write %[1]s = { … }", block.Type)
	case outer.Type == "queue":
		f.fail(block.TypeRange, "unknown block %q: a queue has only queue blocks", block.Type)
	case outer.Type == "job":
		f.fail(block.TypeRange, "unknown block %q: a job has only task blocks", block.Type)
	default:
		f.fail(block.TypeRange, "unknown block %q: a %s has only attributes", block.Type, outer.Type)
	}
}

// assign stores value in field, with HCL's usual conversions: 5 may stand for
// "5", "5" for 5, and either for a list of one.
func assign(field reflect.Value, value cty.Value) error {
	if field.Kind() == reflect.Pointer {
		field.Set(reflect.New(field.Type().Elem()))
		field = field.Elem()
	}
	target := field.Addr().Interface()
	switch target.(type) {
	case *structs.Amounts, *structs.Quota:
		return assignAmounts(target, value)
	case *map[string]structs.MilliGPU:
		return unmarshal(value, cty.Map(cty.String), target)
	case json.Unmarshaler:
		if value.CanIterateElements() {
			return unmarshal(value, cty.List(cty.String), target)
		}
		return unmarshal(value, cty.String, target)
	case encoding.TextUnmarshaler:
		return unmarshal(value, cty.String, target)
	case *[]string:
		if value.Type().IsPrimitiveType() {
			value = cty.TupleVal([]cty.Value{value})
		}
	}
	kind, err := gocty.ImpliedType(target)
	if err != nil {
		return err
	}
	if value, err = convertWhole(value, kind); err != nil {
		return err
	}
	return gocty.FromCtyValue(value, target)
}

// unmarshal hands value, as text, to a type that reads itself.
func unmarshal(value cty.Value, kind cty.Type, target any) error {
	value, err := convertWhole(value, kind)
	if err != nil {
		return err
	}
	encoded, err := ctyjson.Marshal(value, kind)
	if err != nil {
		return err
	}
	return json.Unmarshal(encoded, target)
}

// convertWhole converts value, and refuses one with a null or an absurd number
// in it.
func convertWhole(value cty.Value, kind cty.Type) (cty.Value, error) {
	value, err := convert.Convert(value, kind)
	if err != nil {
		return value, err
	}
	return value, cty.Walk(value, func(path cty.Path, part cty.Value) (bool, error) {
		if part.IsNull() && len(path) > 0 {
			return false, errors.New("a list or a map cannot hold null")
		}
		return true, checkNumber(part)
	})
}
