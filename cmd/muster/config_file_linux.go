package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxConfigBytes = 1 << 20

// addConfigFlag lets a daemon take its flags from a file. The command line wins.
func addConfigFlag(cmd *cobra.Command) {
	var path string
	cmd.Flags().StringVar(&path, "config", "", "read these flags from an HCL `file`")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if path == "" {
			return nil
		}
		return applyConfig(cmd.Flags(), path)
	}
}

func applyConfig(flags *pflag.FlagSet, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("--config: %w", err)
	}
	defer file.Close()
	text, err := io.ReadAll(transform.NewReader(io.LimitReader(file, maxConfigBytes+1), unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return fmt.Errorf("--config: %w", err)
	} else if len(text) > maxConfigBytes {
		return fmt.Errorf("%s is above the limit of 1 MiB for a config file", path)
	}
	parsed, problems := hclsyntax.ParseConfig(text, path, hcl.InitialPos)
	if problems.HasErrors() {
		return problems
	}
	attributes, problems := parsed.Body.JustAttributes()
	if problems.HasErrors() {
		return problems
	}
	inOrder := slices.SortedFunc(maps.Values(attributes), func(a, b *hcl.Attribute) int {
		return cmp.Compare(a.Range.Start.Byte, b.Range.Start.Byte)
	})
	seen := map[string]bool{}
	for _, attribute := range inOrder {
		name := strings.ReplaceAll(strings.ToLower(attribute.Name), "_", "-")
		err := errors.New("it is set twice")
		if !seen[name] {
			err = applySetting(flags, name, attribute.Expr, filepath.Dir(path))
		}
		if err != nil {
			return fmt.Errorf("%s:%d: %s: %w", path, attribute.Range.Start.Line, attribute.Name, err)
		}
		seen[name] = true
	}
	return nil
}

// applySetting sets one flag. A relative path starts from the config's folder.
func applySetting(flags *pflag.FlagSet, name string, expression hcl.Expression, folder string) error {
	known := settingNames(flags)
	if !slices.Contains(known, name) {
		return fmt.Errorf("there is no such setting; there are %s", strings.ReplaceAll(strings.Join(known, ", "), "-", "_"))
	}
	flag := flags.Lookup(name)
	if flag.Changed {
		return nil
	}
	value, problems := expression.Value(nil)
	if problems.HasErrors() {
		return errors.New("its value must be a number, true, false or text in quotes")
	}
	texts, err := settingTexts(value, flag.Value.Type() == "stringArray")
	for _, text := range texts {
		if kind, _ := pflag.UnquoteUsage(flag); (kind == "file" || kind == "dir") && text != "" && !filepath.IsAbs(text) {
			text = filepath.Join(folder, text)
		}
		err = cmp.Or(err, flag.Value.Set(text))
	}
	flag.Changed = true
	return err
}

func settingNames(flags *pflag.FlagSet) (names []string) {
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Name != "config" && flag.Name != "help" {
			names = append(names, flag.Name)
		}
	})
	return names
}

// settingTexts spells a value as on the command line. A flag that can be repeated
// takes a list, or an object whose entries stand for key=value.
func settingTexts(value cty.Value, repeatable bool) ([]string, error) {
	if !repeatable || !value.CanIterateElements() {
		text, err := convert.Convert(value, cty.String)
		if err != nil || text.IsNull() {
			return nil, errors.New("it takes one value: a number, true, false or text in quotes")
		}
		return []string{text.AsString()}, nil
	}
	var texts []string
	for key, element := range value.Elements() {
		one, err := settingTexts(element, false)
		if err != nil {
			return nil, err
		}
		if key.Type() == cty.String {
			one[0] = key.AsString() + "=" + one[0]
		}
		texts = append(texts, one[0])
	}
	return texts, nil
}
