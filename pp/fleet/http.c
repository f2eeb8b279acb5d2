// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/fleet/server.h"

#ifdef HAVE_CURL_CURL_H

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>
#include <dlfcn.h>

#define CONNECT_SECONDS 10L
#define MOST_ANSWER_GIB 1

static struct {
	__typeof__(curl_easy_init) *init;
	__typeof__(curl_easy_setopt) *set;
	__typeof__(curl_easy_perform) *perform;
	__typeof__(curl_easy_getinfo) *get;
	__typeof__(curl_easy_strerror) *explain;
	__typeof__(curl_easy_cleanup) *cleanup;
} curl;

struct pp_http {
	const struct pp_access *access;
	CURL *handle;
	char detail[CURL_ERROR_SIZE];
};

#define FIND(library, member, name) (curl.member = (__typeof__(curl.member))dlsym(library, name))

/* libcurl stays loaded, since TLS libraries leave handlers behind. */
static bool load_library(void)
{
	void *library = dlopen("libcurl.so.4", RTLD_NOW);

	if (!library)
		library = dlopen("libcurl-gnutls.so.4", RTLD_NOW);
	return library && FIND(library, init, "curl_easy_init") &&
	       FIND(library, set, "curl_easy_setopt") &&
	       FIND(library, perform, "curl_easy_perform") &&
	       FIND(library, get, "curl_easy_getinfo") &&
	       FIND(library, explain, "curl_easy_strerror") &&
	       FIND(library, cleanup, "curl_easy_cleanup");
}

static size_t receive(char *bytes, size_t size, size_t count, void *state)
{
	struct op_buffer *answer = state;

	if (size * count > ((size_t)MOST_ANSWER_GIB << 30) - answer->size)
		return 0;
	op_buffer_append(answer, bytes, size * count);
	return answer->failed ? 0 : size * count;
}

static size_t receive_header(char *bytes, size_t size, size_t count, void *state)
{
	static const char name[] = "X-ClickHouse-Exception-Code:";
	struct pp_http_status *status = state;
	char line[sizeof(name) + 16] = "";

	memcpy(line, bytes, OP_MIN(size * count, sizeof(line) - 1));
	if (!strncasecmp(line, name, strlen(name)))
		status->exception = strtol(line + strlen(name), NULL, 10);
	return size * count;
}

/*
 * libcurl trusts a built-in folder of certificates beside the file. Some versions take NULL for
 * that default, so the folder is set to a path that can hold none.
 */
static bool trust_only(CURL *handle, const char *ca_file)
{
	CURLcode code = curl.set(handle, CURLOPT_CAPATH, "/dev/null");

	return (!code || code == CURLE_NOT_BUILT_IN) && !curl.set(handle, CURLOPT_CAINFO, ca_file);
}

/* Redirects are not followed, so credentials reach no other server. */
static bool configure(struct pp_http *http)
{
	const struct pp_access *access = http->access;
	CURL *handle = http->handle;

	if (access->ca_file && !trust_only(handle, access->ca_file))
		return false;
	/*
	 * A proxy from the environment would get the password, and take localhost for itself. Only
	 * a libcurl that knows no proxies refuses this option.
	 */
	if (access->is_loopback && curl.set(handle, CURLOPT_PROXY, "") == CURLE_OUT_OF_MEMORY)
		return false;
	if ((access->user || access->password) &&
	    (curl.set(handle, CURLOPT_USERNAME, access->user ? access->user : "default") ||
	     curl.set(handle, CURLOPT_PASSWORD, access->password ? access->password : "")))
		return false;
	return !curl.set(handle, CURLOPT_SSL_VERIFYPEER, 1L) &&
	       !curl.set(handle, CURLOPT_SSL_VERIFYHOST, 2L) &&
	       !curl.set(handle, CURLOPT_USERAGENT, PACKAGE_NAME "/" PACKAGE_VERSION) &&
	       !curl.set(handle, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS) &&
	       !curl.set(handle, CURLOPT_TCP_KEEPALIVE, 1L) &&
	       !curl.set(handle, CURLOPT_LOW_SPEED_LIMIT, 1L) &&
	       !curl.set(handle, CURLOPT_ERRORBUFFER, http->detail) &&
	       !curl.set(handle, CURLOPT_HEADERFUNCTION, receive_header) &&
	       !curl.set(handle, CURLOPT_WRITEFUNCTION, receive);
}

struct op_error *pp_http_create(const struct pp_access *access, struct pp_http **result)
{
	if (!curl.cleanup && !load_library())
		return op_error_create(
			OP_ERROR_UNSUPPORTED,
			"a fleet needs libcurl, which is not installed; on Debian, install libcurl4");

	struct pp_http *http = calloc(1, sizeof(*http));

	if (!http)
		return op_error_no_memory();
	http->access = access;
	http->handle = curl.init();
	if (!http->handle || !configure(http)) {
		pp_http_destroy(http);
		return op_error_create(OP_ERROR_UNSUPPORTED,
				       "libcurl cannot be set up; install one that has TLS");
	}
	*result = http;
	return NULL;
}

void pp_http_destroy(struct pp_http *http)
{
	if (http && http->handle)
		curl.cleanup(http->handle);
	free(http);
}

static struct op_error *explain(const struct pp_http *http, CURLcode code)
{
	const char *url = http->access->url;
	const char *detail = *http->detail ? http->detail : curl.explain(code);

	switch (code) {
	case CURLE_PEER_FAILED_VERIFICATION:
		return op_error_create(
			OP_ERROR_PERMISSION,
			"the certificate of %s is not trusted (%s); use the name that it was issued for, and give its authority with --ca-file",
			url, detail);
	case CURLE_SSL_CACERT_BADFILE:
		return op_error_create(
			OP_ERROR_INVALID,
			"%s; install the package ca-certificates, or give --ca-file with certificates in PEM format",
			detail);
	case CURLE_SSL_CONNECT_ERROR:
		return op_error_create(OP_ERROR_BUSY,
				       "no TLS connection with %s (%s); is that its https port?",
				       url, detail);
	case CURLE_WRITE_ERROR:
		return op_error_create(
			OP_ERROR_INVALID,
			"the answer of %s is larger than %d GiB; ask for less with time:, host: or image:, or for a view without stacks",
			url, MOST_ANSWER_GIB);
	case CURLE_OPERATION_TIMEDOUT:
		return op_error_create(
			OP_ERROR_BUSY,
			"no answer from %s (%s); check that ClickHouse runs, and that this is its HTTP port, or give a busy server longer with --timeout",
			url, detail);
	case CURLE_URL_MALFORMAT:
		return op_error_create(OP_ERROR_INVALID, "the fleet's URL is malformed: %s",
				       detail);
	default:
		return op_error_create(
			OP_ERROR_BUSY,
			"no answer from %s (%s); check that ClickHouse runs, and that this is its HTTP port",
			url, detail);
	}
}

struct op_error *pp_http_post(struct pp_http *http, const struct pp_http_request *request,
			      struct pp_http_status *status, struct op_buffer *answer)
{
	OP_AUTO_FREE char *url = op_text_format("%s?%s", http->access->url, request->parameters);
	struct curl_slist own = { (char *)request->header, NULL };
	/* "Expect: 100-continue" would cost a round trip. */
	struct curl_slist headers = { (char *)"Expect:", request->header ? &own : NULL };
	CURL *handle = http->handle;

	OP_TRY(op_buffer_check(request->body));
	op_buffer_truncate(answer, 0);
	*http->detail = '\0';
	*status = (struct pp_http_status){ 0 };
	if (!url || curl.set(handle, CURLOPT_URL, url) ||
	    curl.set(handle, CURLOPT_HTTPHEADER, &headers) ||
	    curl.set(handle, CURLOPT_POSTFIELDS, op_buffer_text(request->body)) ||
	    curl.set(handle, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body->size) ||
	    curl.set(handle, CURLOPT_LOW_SPEED_TIME, request->timeout_seconds) ||
	    curl.set(handle, CURLOPT_HEADERDATA, status) ||
	    curl.set(handle, CURLOPT_WRITEDATA, answer))
		return op_error_no_memory();
	/* If a connection that it has used before ends without an answer, libcurl sends again. */
	if (curl.set(handle, CURLOPT_FRESH_CONNECT, (long)request->once) ||
	    curl.set(handle, CURLOPT_FORBID_REUSE, (long)request->once))
		return op_error_no_memory();

	CURLcode code = curl.perform(handle);

	curl.set(handle, CURLOPT_HTTPHEADER, NULL);
	OP_TRY(op_buffer_check(answer));
	if (!code)
		code = curl.get(handle, CURLINFO_RESPONSE_CODE, &status->status);
	return code ? explain(http, code) : NULL;
}

#else

static struct op_error *left_out(void)
{
	return op_error_create(
		OP_ERROR_UNSUPPORTED,
		"a fleet needs libcurl, and this opscope was built without it; install libcurl4-openssl-dev and build again");
}

struct op_error *pp_http_create(const struct pp_access *access OP_UNUSED,
				struct pp_http **result OP_UNUSED)
{
	return left_out();
}

void pp_http_destroy(struct pp_http *http OP_UNUSED)
{
}

struct op_error *pp_http_post(struct pp_http *http OP_UNUSED,
			      const struct pp_http_request *request OP_UNUSED,
			      struct pp_http_status *status OP_UNUSED,
			      struct op_buffer *answer OP_UNUSED)
{
	return left_out();
}

#endif
