package jobspec

import (
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// evaluate computes the value of an attribute, or records why it has none.
func (f *file) evaluate(attribute string, expression hclsyntax.Expression) (value cty.Value, ok bool) {
	faults := len(f.faults)
	scope, used := map[string]cty.Value{}, map[string]cty.Value{}
	f.report(hclsyntax.VisitAll(expression, f.restrict))
	if len(f.faults) == faults {
		for _, reference := range expression.Variables() {
			if name := reference.RootName(); name == "var" {
				f.useVariable(reference, used)
			} else if f.checkPlaceholder(attribute, reference) {
				scope[name] = cty.StringVal("${" + name + "}")
			}
		}
	}
	if len(f.faults) > faults || f.budget < 0 {
		return cty.DynamicVal, false
	}
	scope["var"] = cty.ObjectVal(used)
	value, diagnostics := expression.Value(&hcl.EvalContext{Variables: scope, Functions: f.functions})
	f.report(diagnostics)
	return value, len(f.faults) == faults && value.IsWhollyKnown()
}

// restrict refuses the parts of HCL whose cost has no bound, and computing with
// what has no value yet. It puts each operator under the limits.
func (f *file) restrict(node hclsyntax.Node) hcl.Diagnostics {
	switch node := node.(type) {
	case *hclsyntax.ForExpr, *hclsyntax.SplatExpr:
		f.fail(node.Range(), "%s files have no loops: use %sjoin and concat", f.kind, map[string]string{"job": "count and ${MUSTER_INDEX}, or "}[f.kind])
	case *hclsyntax.UnaryOpExpr:
		node.Op = f.limitedOperator(node.Op)
		f.forbidPlaceholders(node)
	case *hclsyntax.BinaryOpExpr:
		node.Op = f.limitedOperator(node.Op)
		f.forbidPlaceholders(node)
	case *hclsyntax.ConditionalExpr:
		f.forbidPlaceholders(node.Condition)
	case *hclsyntax.IndexExpr:
		f.forbidPlaceholders(node.Key)
	case *hclsyntax.ObjectConsExpr:
		f.checkKeys(node)
	case *hclsyntax.FunctionCallExpr:
		if !slices.Contains(keepsText, node.Name) {
			f.forbidPlaceholders(node)
		}
	}
	return nil
}

func (f *file) forbidPlaceholders(expression hclsyntax.Expression) {
	for _, reference := range expression.Variables() {
		if f.isPlaceholder(reference.RootName()) {
			f.fail(reference.SourceRange(), "%s has no value until the task starts, so the file cannot compute with it: do that in the command",
				reference.RootName())
			return
		}
	}
}

// checkKeys refuses a name that is written twice, of which HCL would keep the last.
func (f *file) checkKeys(object *hclsyntax.ObjectConsExpr) {
	seen := map[string]bool{}
	for _, item := range object.Items {
		f.forbidPlaceholders(item.KeyExpr)
		name := hcl.ExprAsKeyword(item.KeyExpr)
		if name != "" && seen[name] {
			f.fail(item.KeyExpr.Range(), "%q is set twice", name)
		}
		seen[name] = true
	}
}

// useVariable adds var.NAME to used, and charges for the copy that it may make.
func (f *file) useVariable(reference hcl.Traversal, used map[string]cty.Value) {
	var step hcl.TraverseAttr
	if len(reference) > 1 {
		step, _ = reference[1].(hcl.TraverseAttr)
	}
	value, declared := f.variables[step.Name]
	switch {
	case f.variables == nil:
		f.fail(reference.SourceRange(), "a default cannot use another variable")
	case step.Name == "":
		f.fail(reference.SourceRange(), "write a variable as var.NAME")
	case !declared:
		f.fail(reference.SourceRange(), "var.%s has no variable block%s", step.Name, didYouMean(step.Name, slices.Sorted(maps.Keys(f.variables))))
	case f.budget >= 0:
		used[step.Name] = value
		if err := f.spend(sizeOf(value)); err != nil {
			f.fail(reference.SourceRange(), "%v", err)
		}
	}
}
