package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"
)

// s3PutLimit is the most that S3 takes in one request. Only larger objects go in parts,
// since the parts of an upload that was cut short are in no listing, yet are paid for.
const s3PutLimit = 5 << 30

var s3Bucket = regexp.MustCompile(`^[\w.-]+$`)

// An s3Target is a prefix in a bucket of S3, or of a server that speaks its protocol.
type s3Target struct {
	client         *s3.Client
	http           *http.Client
	bucket, prefix string
	partSize       int64
}

func openS3(u *url.URL) (Target, error) {
	if u.User != nil {
		return nil, errors.New("the URL must not hold credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	}
	if !s3Bucket.MatchString(u.Host) {
		return nil, errors.New("an s3 URL starts with the name of a bucket: write s3://bucket/prefix, and name a server with ?endpoint=http://host:port")
	}
	query, err := parameters(u, "endpoint", "region")
	if err != nil {
		return nil, err
	}
	settings, err := config.LoadDefaultConfig(context.Background(),
		config.WithRegion(query.Get("region")),
		config.WithHTTPClient(awshttp.NewBuildableClient()),
		config.WithDefaultsMode(aws.DefaultsModeLegacy), // "auto" would ask the network where it runs
		// Many servers other than Amazon's refuse the optional checksums.
		config.WithRequestChecksumCalculation(aws.RequestChecksumCalculationWhenRequired),
		config.WithResponseChecksumValidation(aws.ResponseChecksumValidationWhenRequired))
	if err != nil {
		return nil, fmt.Errorf("reading the AWS_ variables and the shared AWS configuration: %w", err)
	}
	t := &s3Target{bucket: u.Host, prefix: strings.Trim(u.Path, "/"), partSize: s3PutLimit}
	// The SDK's own client cannot be closed. Its transport has AWS_CA_BUNDLE applied.
	t.http = &http.Client{
		Transport:     settings.HTTPClient.(*awshttp.BuildableClient).GetTransport(),
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	t.client = s3.NewFromConfig(settings, func(o *s3.Options) {
		o.HTTPClient = t.http
		if endpoint := cmp.Or(query.Get("endpoint"), aws.ToString(o.BaseEndpoint)); endpoint != "" {
			o.BaseEndpoint, o.UsePathStyle, o.Region = &endpoint, true, cmp.Or(o.Region, "us-east-1")
			err = checkEndpoint(endpoint)
		} else if o.Region == "" {
			err = errors.New("the bucket's region is unknown: add ?region=name to the URL, or set AWS_REGION")
		}
	})
	if err != nil {
		return nil, err
	}
	return t, nil
}

func checkEndpoint(endpoint string) error {
	u, err := url.Parse(endpoint)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || strings.ContainsAny(endpoint, "@?#") {
		return errors.New("the endpoint, from the URL or else AWS_ENDPOINT_URL_S3 or AWS_ENDPOINT_URL, must have the form http://host:port or https://host:port, and hold no credentials")
	}
	return nil
}

func (t *s3Target) key(name string) *string { return new(path.Join(t.prefix, name)) }

// located adds the object's name, which the SDK leaves out of its errors.
func (t *s3Target) located(name string, err error) error {
	if err == nil {
		return nil
	}
	if api, ok := errors.AsType[smithy.APIError](err); ok && api.ErrorCode() == "NoSuchKey" {
		err = fs.ErrNotExist
	} else if errors.Is(err, fs.ErrNotExist) {
		err = errors.New(err.Error()) // a missing file of credentials is not a missing object
	}
	return fmt.Errorf("s3://%s/%s: %w", t.bucket, *t.key(name), err)
}

func (t *s3Target) Put(ctx context.Context, name string, data io.ReadSeeker, size int64) error {
	start, err := data.Seek(0, io.SeekCurrent)
	if err != nil {
		return t.located(name, err)
	}
	body := io.NewSectionReader(seekingReader{data}, start, size)
	if size > t.partSize {
		return t.located(name, t.putParts(ctx, t.key(name), body))
	}
	_, err = t.client.PutObject(ctx, &s3.PutObjectInput{Bucket: &t.bucket, Key: t.key(name), Body: body})
	return t.located(name, err)
}

// putParts sends one part at a time. The SDK's uploader would buffer each.
func (t *s3Target) putParts(ctx context.Context, key *string, body *io.SectionReader) (err error) {
	upload, err := t.client.CreateMultipartUpload(ctx, &s3.CreateMultipartUploadInput{Bucket: &t.bucket, Key: key})
	if err != nil {
		return err
	}
	defer func() {
		if err != nil { // if this fails too, only a lifecycle rule of the bucket removes the parts
			_, _ = t.client.AbortMultipartUpload(ctx, &s3.AbortMultipartUploadInput{Bucket: &t.bucket, Key: key, UploadId: upload.UploadId})
		}
	}()
	var parts []types.CompletedPart
	for at := int64(0); at < body.Size(); at += t.partSize {
		number := new(int32(len(parts) + 1))
		part, err := t.client.UploadPart(ctx, &s3.UploadPartInput{
			Bucket: &t.bucket, Key: key, UploadId: upload.UploadId, PartNumber: number,
			Body: io.NewSectionReader(body, at, min(t.partSize, body.Size()-at)),
		})
		if err != nil {
			return err
		}
		parts = append(parts, types.CompletedPart{PartNumber: number, ETag: part.ETag})
	}
	_, err = t.client.CompleteMultipartUpload(ctx, &s3.CompleteMultipartUploadInput{
		Bucket: &t.bucket, Key: key, UploadId: upload.UploadId, MultipartUpload: &types.CompletedMultipartUpload{Parts: parts},
	})
	return err
}

// A seekingReader lets sections be cut from a ReadSeeker, and read one at a time.
type seekingReader struct{ data io.ReadSeeker }

func (r seekingReader) ReadAt(p []byte, offset int64) (int, error) {
	if _, err := r.data.Seek(offset, io.SeekStart); err != nil {
		return 0, err
	}
	n, err := io.ReadFull(r.data, p)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF // a section asks for nothing beyond the promised size
	}
	return n, err
}

func (t *s3Target) Open(ctx context.Context, name string) (io.ReadCloser, error) {
	object, err := t.client.GetObject(ctx, &s3.GetObjectInput{Bucket: &t.bucket, Key: t.key(name)})
	if err != nil {
		return nil, t.located(name, err)
	}
	return object.Body, nil
}

func (t *s3Target) List(ctx context.Context, folder string) (objects []Object, _ error) {
	prefix := strings.TrimPrefix(*t.key(folder)+"/", "/")
	request := &s3.ListObjectsV2Input{Bucket: &t.bucket, Prefix: &prefix}
	for {
		page, err := t.client.ListObjectsV2(ctx, request)
		if err != nil {
			return nil, t.located(folder, err)
		}
		for _, item := range page.Contents {
			// Consoles mark a folder with an object of the folder's own name.
			if name := strings.TrimPrefix(aws.ToString(item.Key), prefix); name != "" && !strings.Contains(name, "/") {
				objects = append(objects, Object{Name: name, Size: aws.ToInt64(item.Size), Modified: aws.ToTime(item.LastModified)})
			}
		}
		if !aws.ToBool(page.IsTruncated) {
			return objects, nil
		}
		// The last key is safer than the token: that of SeaweedFS 4.09 skips the rest.
		if n := len(page.Contents); n > 0 {
			request.StartAfter, request.ContinuationToken = page.Contents[n-1].Key, nil
		} else {
			request.ContinuationToken = page.NextContinuationToken
		}
	}
}

func (t *s3Target) Delete(ctx context.Context, name string) error {
	_, err := t.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &t.bucket, Key: t.key(name)})
	return unlessMissing(t.located(name, err))
}

func (t *s3Target) Close() { t.http.CloseIdleConnections() }
