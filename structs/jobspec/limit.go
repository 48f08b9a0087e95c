package jobspec

import (
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/muster/muster/structs"
)

var closers = map[hclsyntax.TokenType]hclsyntax.TokenType{
	hclsyntax.TokenOBrace:          hclsyntax.TokenCBrace,
	hclsyntax.TokenOBrack:          hclsyntax.TokenCBrack,
	hclsyntax.TokenOParen:          hclsyntax.TokenCParen,
	hclsyntax.TokenOQuote:          hclsyntax.TokenCQuote,
	hclsyntax.TokenOHeredoc:        hclsyntax.TokenCHeredoc,
	hclsyntax.TokenTemplateInterp:  hclsyntax.TokenTemplateSeqEnd,
	hclsyntax.TokenTemplateControl: hclsyntax.TokenTemplateSeqEnd,
}

// chaining are the tokens that deepen the syntax tree with no bracket to close,
// as in 1+1+1, !!x, x[0][0] and %{if}%{if}.
var chaining = []hclsyntax.TokenType{
	hclsyntax.TokenPlus, hclsyntax.TokenMinus, hclsyntax.TokenStar, hclsyntax.TokenSlash, hclsyntax.TokenPercent,
	hclsyntax.TokenEqualOp, hclsyntax.TokenNotEqual, hclsyntax.TokenLessThan, hclsyntax.TokenLessThanEq,
	hclsyntax.TokenGreaterThan, hclsyntax.TokenGreaterThanEq, hclsyntax.TokenAnd, hclsyntax.TokenOr, hclsyntax.TokenBang,
	hclsyntax.TokenQuestion, hclsyntax.TokenCBrack, hclsyntax.TokenTemplateControl,
}

// HCL takes quadratic time to join the lines of a text and to convert a list, so
// that 1 MiB of either would take minutes. These keep it to about a second.
const (
	maxTokens   = 30_000
	maxElements = 10_000 // in what a function returns
)

// shorten is the advice for a file that is too long, by its kind.
var shorten = map[string]string{"job": ": move long scripts and data to files of their own"}

// checkTokens runs ahead of the parser, which recurses with no limit of its own.
func (f *file) checkTokens(tokens hclsyntax.Tokens) {
	type bracket struct {
		closer hclsyntax.TokenType
		depth  int // just inside it
	}
	open, depth := []bracket{{closer: hclsyntax.TokenNil}}, 0
	for i, token := range tokens {
		switch inner := open[len(open)-1]; token.Type {
		case inner.closer:
			open, depth = open[:len(open)-1], inner.depth-1
		case hclsyntax.TokenComma, hclsyntax.TokenEqual:
			depth = inner.depth
		case hclsyntax.TokenNumberLit:
			f.checkLiteral(tokens, i)
		}
		if slices.Contains(chaining, token.Type) {
			depth++
		}
		if closer, opens := closers[token.Type]; opens {
			depth++
			open = append(open, bracket{closer, depth})
		}
		if depth > structs.MaxNesting {
			f.fail(token.Range, "blocks, brackets and operators nest at most %d deep", structs.MaxNesting)
			return
		}
		if i == maxTokens {
			f.fail(token.Range, "a %s file has at most %d words, signs and lines of text%s", f.kind, maxTokens, shorten[f.kind])
			return
		}
	}
}

// maxDigits is more than any number in range needs, and few enough to parse at
// once.
const maxDigits = 100

func (f *file) checkLiteral(tokens hclsyntax.Tokens, i int) {
	token := tokens[i]
	if i > 0 && tokens[i-1].Type == hclsyntax.TokenTemplateInterp && tokens[i+1].Type == hclsyntax.TokenTemplateSeqEnd {
		f.fail(token.Range, "${%s} would be just the number: write a shell's argument as $${%[1]s}", token.Bytes)
	} else if len(token.Bytes) > maxDigits {
		f.fail(token.Range, "a number has at most %d digits", maxDigits)
	} else if number, err := cty.ParseNumberVal(string(token.Bytes)); err == nil && checkNumber(number) != nil {
		f.fail(token.Range, "%v", errNumberRange)
	}
}

var (
	errNumberRange = errors.New("a number is out of range: keep between 1e-75 and 1e75, or write it in quotes")
	errTooLarge    = fmt.Errorf("its variables and functions make the job larger than the limit of %v", structs.Bytes(structs.MaxSpecBytes))
)

// maxExponent bounds a number's binary exponent. HCL's numbers have no bound, and
// 1e600000000 takes gigabytes to add to or to print.
const maxExponent = 256

func checkNumber(value cty.Value) error {
	if value.Type() != cty.Number || !value.IsKnown() || value.IsNull() {
		return nil
	}
	number := value.AsBigFloat()
	if exponent := number.MantExp(nil); number.IsInf() || max(exponent, -exponent) > maxExponent {
		return errNumberRange
	}
	return nil
}

// spend takes from the budget that all of a file's expressions share.
func (f *file) spend(bytes int) error {
	if f.budget -= bytes; f.budget < 0 {
		return errTooLarge
	}
	return nil
}

// sizeOf is about the length of value when it is written out.
func sizeOf(value cty.Value) int {
	size := len(`"",`)
	switch {
	case !value.IsKnown() || value.IsNull():
	case value.Type() == cty.String:
		size += len(value.AsString())
	case value.CanIterateElements():
		for key, element := range value.Elements() {
			size += sizeOf(key) + sizeOf(element)
		}
	}
	return size
}

// limited returns a function that takes only sane numbers, and pays for its
// result from the file's budget.
func (f *file) limited(inner function.Function) function.Function {
	return function.New(&function.Spec{
		Params:   inner.Params(),
		VarParam: inner.VarParam(),
		Type:     inner.ReturnTypeForValues,
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			if f.budget < 0 {
				return cty.NilVal, errTooLarge
			}
			if slices.ContainsFunc(args, func(arg cty.Value) bool { return checkNumber(arg) != nil }) {
				return cty.NilVal, errNumberRange
			}
			result, err := inner.Call(args)
			if err != nil {
				return cty.NilVal, err
			}
			if result.IsKnown() && result.CanIterateElements() && result.LengthInt() > maxElements {
				return cty.NilVal, fmt.Errorf("a function returns at most %d elements", maxElements)
			}
			return result, errors.Join(checkNumber(result), f.spend(sizeOf(result)))
		},
	})
}

func (f *file) limitedOperator(operator *hclsyntax.Operation) *hclsyntax.Operation {
	limited := *operator
	limited.Impl = f.limited(operator.Impl)
	return &limited
}
