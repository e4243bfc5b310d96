package engine

import (
	"context"
	"fmt"

	"github.com/distribution/reference"
	"github.com/moby/moby/client"
)

// Image is an image in the engine's storage.
type Image struct {
	// User is the image's default user, which may be empty.
	User string
	// Env has entries of the form NAME=value.
	Env []string
}

// NormalizeImageName adds the registry and the tag that Kubernetes assumes. It rejects the other sources that Podman
// accepts in place of a name, such as a directory of the host.
func NormalizeImageName(name string) (string, error) {
	named, err := reference.ParseDockerRef(name)
	if err != nil {
		return "", err
	}
	return named.String(), nil
}

// InspectImage returns an image that the engine has already.
func (e *Engine) InspectImage(ctx context.Context, name string) (Image, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	result, err := e.client.ImageInspect(ctx, name)
	if err != nil {
		return Image{}, fmt.Errorf("inspecting image %s: %w", name, err)
	}
	if result.Config == nil {
		return Image{}, nil
	}
	return Image{User: result.Config.User, Env: result.Config.Env}, nil
}

// PullImage downloads an image.
func (e *Engine) PullImage(ctx context.Context, name string) error {
	progress, err := e.client.ImagePull(ctx, name, client.ImagePullOptions{})
	if err == nil {
		err = progress.Wait(ctx)
	}
	if err != nil {
		return fmt.Errorf("pulling image %s: %w", name, err)
	}
	return nil
}
