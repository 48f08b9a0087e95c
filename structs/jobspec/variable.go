package jobspec

import (
	"errors"
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

var variableSchema = &hcl.BodySchema{
	Attributes: []hcl.AttributeSchema{{Name: "default"}, {Name: "type"}, {Name: "description"}},
}

// readVariables gives each declared variable its value. One that is at fault is
// left unknown, so that its uses raise no further complaint.
func (f *file) readVariables(blocks []*hclsyntax.Block, values map[string]string) {
	variables := map[string]cty.Value{}
	for _, block := range blocks {
		name := f.label(block)
		if _, declared := variables[name]; declared {
			f.fail(block.TypeRange, "variable %q is declared twice", name)
		} else if name != "" {
			variables[name] = f.readVariable(name, block, values)
		}
	}
	for name := range values {
		if _, declared := variables[name]; !declared {
			f.fail(hcl.Range{}, "--var %s: the file declares no such variable%s", name, didYouMean(name, slices.Sorted(maps.Keys(variables))))
		}
	}
	f.variables = variables // only now, so that no default can build on another
}

func (f *file) readVariable(name string, block *hclsyntax.Block, values map[string]string) cty.Value {
	faults := len(f.faults)
	content, diagnostics := block.Body.Content(variableSchema)
	f.report(diagnostics)

	kind, value := cty.DynamicPseudoType, cty.NullVal(cty.DynamicPseudoType)
	fallback, hasDefault := content.Attributes["default"]
	if hasDefault {
		if value, _ = f.evaluate("default", fallback.Expr.(hclsyntax.Expression)); value.Type().IsPrimitiveType() {
			kind = value.Type()
		}
	}
	if declared, typed := content.Attributes["type"]; typed {
		kind, diagnostics = typeexpr.TypeConstraint(declared.Expr)
		f.report(diagnostics)
	}
	text, given := values[name]
	if !given && !hasDefault {
		f.fail(block.TypeRange, "variable %q has no value: pass --var %[1]s=…, or give it a default", name)
	}
	if len(f.faults) > faults {
		return cty.DynamicVal
	}

	var err error
	origin := "the default of " + name
	if given {
		origin = "--var " + name
		if value.CanIterateElements() || !kind.IsPrimitiveType() && kind != cty.DynamicPseudoType {
			value, err = parseCollection(text)
		} else {
			value = cty.StringVal(text)
		}
	}
	if err == nil {
		value, err = convertWhole(value, kind)
	}
	if err != nil {
		f.fail(block.TypeRange, "%s: %v", origin, err)
		return cty.DynamicVal
	}
	return value
}

// parseCollection reads a list or a map from the command line, under the same
// limits as a file.
func parseCollection(text string) (cty.Value, error) {
	f := newFile("")
	if body := f.parse([]byte("value = " + text + "\n")); body != nil && len(body.Attributes) == 1 {
		if value, ok := f.evaluate("default", body.Attributes["value"].Expr); ok && value.CanIterateElements() {
			return value, nil
		}
	}
	return cty.NilVal, errors.New(`write a list as ["a", "b"], or a map as {a = 1}`)
}
