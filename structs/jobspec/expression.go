package jobspec

import (
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/muster/muster/structs"
)

// A placeholder, such as ${MUSTER_INDEX}, has no value until a task starts. It
// evaluates to its own text, for the node to fill in.
var (
	placeholders = []string{
		"MUSTER_JOB_ID", "MUSTER_TASK", "MUSTER_INDEX", "MUSTER_COUNT", "MUSTER_ATTEMPT", "MUSTER_NODE", "MUSTER_SCRATCH",
	}
	// filledAtStart are the attributes in which the node does so.
	filledAtStart = []string{"command", "env", "workdir"}
)

const portPlaceholder = "MUSTER_PORT_"

func isPlaceholder(name string) bool {
	return slices.Contains(placeholders, name) || strings.HasPrefix(name, portPlaceholder)
}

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
		if isPlaceholder(reference.RootName()) {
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

func (f *file) checkPlaceholder(attribute string, reference hcl.Traversal) bool {
	name, place := reference.RootName(), reference.SourceRange()
	_, isVariable := f.variables[name]
	switch {
	case isPlaceholder(name) && slices.Contains(filledAtStart, attribute):
		return true
	case isPlaceholder(name):
		f.fail(place, "%s has no value until the task starts, so it works only in %s", name, strings.Join(filledAtStart, ", "))
	case strings.HasPrefix(name, "MUSTER_"):
		f.fail(place, "%s is unknown: Muster fills in %s and %s<NAME>%s",
			name, strings.Join(placeholders, ", "), portPlaceholder, didYouMean(name, placeholders))
	case isVariable:
		f.fail(place, "%s is unknown: write the file's variable as var.%[1]s, or a shell's as $%[1]s", name)
	case slices.Contains(filledAtStart, attribute):
		f.fail(place, "%s is unknown: write a shell variable as $%[1]s or $${%[1]s} in a command that is a string, and other text in quotes", name)
	default:
		f.fail(place, "%s is unknown: write text in quotes, as %[1]q, and a variable as var.%[1]s", name)
	}
	return false
}

// checkPorts makes sure that task declares each port that block mentions.
func (f *file) checkPorts(block *hclsyntax.Block, task *structs.TaskSpec) {
	for _, attribute := range block.Body.Attributes {
		for _, reference := range attribute.Expr.Variables() {
			port, isPort := strings.CutPrefix(reference.RootName(), portPlaceholder)
			if _, declared := task.Ports[strings.ToLower(port)]; isPort && (!declared || port != strings.ToUpper(port)) {
				f.fail(reference.SourceRange(), "task %q has no %s: with ports = { %s = 0 } it has %s%s",
					task.Name, reference.RootName(), strings.ToLower(port), portPlaceholder, strings.ToUpper(port))
			}
		}
	}
}
