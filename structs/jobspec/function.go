package jobspec

import (
	"errors"
	"strings"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"

	"github.com/muster/muster/structs"
)

// functions are all that a job file may call. None reads the machine, and none
// returns much more than it is given, so a file cannot outgrow its budget by
// more than one step.
var functions = map[string]function.Function{
	"ceil": stdlib.CeilFunc, "floor": stdlib.FloorFunc, "min": stdlib.MinFunc, "max": stdlib.MaxFunc,
	"lower": stdlib.LowerFunc, "upper": stdlib.UpperFunc, "trimspace": stdlib.TrimSpaceFunc,
	"split": stdlib.SplitFunc, "join": join,
	"length": stdlib.LengthFunc, "concat": stdlib.ConcatFunc, "merge": stdlib.MergeFunc,
}

// keepsText names the functions that leave a placeholder as it is.
var keepsText = []string{"concat", "join", "merge"}

// join differs from the library's in counting its separators before it writes
// them.
var join = function.New(&function.Spec{
	Params: []function.Parameter{{Name: "separator", Type: cty.String}, {Name: "list", Type: cty.List(cty.String)}},
	Type:   function.StaticReturnType(cty.String),
	Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
		separator, list := args[0].AsString(), args[1]
		if !list.IsWhollyKnown() {
			return cty.UnknownVal(cty.String), nil
		}
		if len(separator)*list.LengthInt() > structs.MaxSpecBytes {
			return cty.NilVal, errTooLarge
		}
		var parts []string
		for _, part := range list.AsValueSlice() {
			if part.IsNull() {
				return cty.NilVal, errors.New("the list holds a null")
			}
			parts = append(parts, part.AsString())
		}
		return cty.StringVal(strings.Join(parts, separator)), nil
	},
})
