package hubcache

import (
	"path/filepath"
	"testing"
)

// The command's package pull tests the layout of the cache, by filling one.

func TestRootFollowsTheEnvironment(t *testing.T) {
	variables := []string{"XDG_CACHE_HOME", "HF_HOME", "HUGGINGFACE_HUB_CACHE", "HF_HUB_CACHE"}
	for _, name := range variables {
		t.Setenv(name, "")
	}
	t.Setenv("USERPROFILE", "/me")
	// Each overrides those before it.
	for _, step := range [][3]string{
		{"HOME", "/me", "/me/.cache/huggingface/hub"},
		{variables[0], "/caches", "/caches/huggingface/hub"},
		{variables[1], "~/hf", "/me/hf/hub"},
		{variables[2], "/old", "/old"},
		{variables[3], "/models", "/models"},
	} {
		t.Setenv(step[0], step[1])
		if got, err := Root(); filepath.ToSlash(got) != step[2] {
			t.Errorf("with %s=%s it is %q, %v", step[0], step[1], got, err)
		}
	}
}

func TestParse(t *testing.T) {
	for _, name := range []string{"gpt2", "Org/Name-1.5_b", "org/name@refs/pr/1"} {
		if model, err := Parse(name); err != nil || model.String() != name {
			t.Errorf("%s gives %v, %v", name, model, err)
		}
	}
	wrong := []string{"", "/a", "a/", "../a", "a/b/c", "a--b", "a b", "a/b@", "a/b@../x", `a\b`, "https://a/b"}
	for _, name := range wrong {
		if model, err := Parse(name); err == nil {
			t.Errorf("%q gives %v", name, model)
		}
	}
}
