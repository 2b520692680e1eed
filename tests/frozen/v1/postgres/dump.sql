--
-- PostgreSQL database dump
--


-- Dumped from database version 15.18 (Debian 15.18-0+deb12u1)
-- Dumped by pg_dump version 15.18 (Debian 15.18-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: rule_id_check(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.rule_id_check() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
BEGIN
    IF TG_OP = 'UPDATE' THEN
        IF NEW.id <> OLD.id THEN
            RAISE check_violation USING MESSAGE = 'a rule keeps its id';
        END IF;
    ELSIF NEW.id IS NULL THEN
        NEW.id := greatest(0, (SELECT max(id) FROM message_transform), (SELECT max(rule_id) FROM rule_history)) + 1;
    ELSIF EXISTS (SELECT FROM rule_history WHERE rule_id = NEW.id)
        AND NOT EXISTS (SELECT FROM message_transform WHERE id = NEW.id) THEN
        RAISE check_violation USING MESSAGE = 'that id belonged to a removed rule, and ids are never reused';
    END IF;
    RETURN NEW;
END $$;


SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: message_transform; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.message_transform (
    id bigint NOT NULL,
    value_chain_id bigint NOT NULL,
    inbound_queue_value_chain_id bigint,
    inbound_queue_enterprise_name text COLLATE pg_catalog."C",
    inbound_queue_name text COLLATE pg_catalog."C",
    inbound_interface text COLLATE pg_catalog."C",
    inbound_interface_version text COLLATE pg_catalog."C",
    outbound_queue_value_chain_id bigint,
    outbound_queue_enterprise_name text COLLATE pg_catalog."C",
    outbound_queue_name text COLLATE pg_catalog."C",
    outbound_interface text COLLATE pg_catalog."C",
    outbound_interface_version text COLLATE pg_catalog."C",
    transform_class text NOT NULL,
    transform_on text NOT NULL COLLATE pg_catalog."C",
    precedence bigint,
    config text,
    enabled smallint DEFAULT 1 NOT NULL,
    ports text,
    description text,
    timeout_ms bigint,
    CONSTRAINT "a key must not be empty text: NULL matches anything" CHECK (((((((((''::text <> inbound_queue_enterprise_name) AND (''::text <> inbound_queue_name)) AND (''::text <> inbound_interface)) AND (''::text <> inbound_interface_version)) AND (''::text <> outbound_queue_enterprise_name)) AND (''::text <> outbound_queue_name)) AND (''::text <> outbound_interface)) AND (''::text <> outbound_interface_version))),
    CONSTRAINT "enabled must be 0 or 1" CHECK ((enabled = ANY (ARRAY[0, 1]))),
    CONSTRAINT "timeout_ms must be positive" CHECK ((timeout_ms > 0)),
    CONSTRAINT "transform_class must not be empty" CHECK ((transform_class <> ''::text)),
    CONSTRAINT "transform_on must be Enqueue or Dequeue" CHECK ((transform_on = ANY (ARRAY['Enqueue'::text, 'Dequeue'::text])))
);


--
-- Name: rule_record(text, public.message_transform); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.rule_record(what text, written public.message_transform) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'public', 'pg_temp'
    AS $$
DECLARE
    next_revision bigint := coalesce((SELECT max(revision) FROM rule_history), 0) + 1;
BEGIN
    INSERT INTO rule_history
    SELECT next_revision, what, floor(extract(epoch FROM clock_timestamp()) * 1000), (written).*;
    IF what = 'removed' THEN
        DELETE FROM rule_head WHERE rule_id = written.id;
    ELSE
        INSERT INTO rule_head VALUES (written.id, next_revision)
        ON CONFLICT (rule_id) DO UPDATE SET revision = next_revision;
    END IF;
END $$;


--
-- Name: rule_statement(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.rule_statement() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
DECLARE
    mark text := 'message_transform.edited_' || TG_RELID;
BEGIN
    -- Once a transaction: each further update would pass over all the earlier versions of the row.
    IF current_setting(mark, true) IS DISTINCT FROM 'yes' THEN
        UPDATE installation SET generation = generation + 1;
        PERFORM set_config(mark, 'yes', true), pg_notify('message_transform', '');
    END IF;
    IF TG_OP = 'TRUNCATE' THEN
        PERFORM rule_record('removed', doomed) FROM (SELECT t AS doomed FROM message_transform t ORDER BY id) rules;
    END IF;
    RETURN NULL;
END $$;


--
-- Name: rule_written(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.rule_written() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
BEGIN
    CASE TG_OP
        WHEN 'INSERT' THEN PERFORM rule_record('added', NEW);
        WHEN 'UPDATE' THEN PERFORM rule_record('changed', NEW);
        ELSE PERFORM rule_record('removed', OLD);
    END CASE;
    RETURN NULL;
END $$;


--
-- Name: access_token; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.access_token (
    secret_hash text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    value_chain_id bigint NOT NULL,
    role text NOT NULL,
    sender text,
    queues text NOT NULL,
    created_at bigint NOT NULL,
    revoked_at bigint
);


--
-- Name: audit_entry; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.audit_entry (
    message_id bigint NOT NULL,
    entry bigint NOT NULL,
    recorded_at bigint NOT NULL,
    attempt bigint NOT NULL,
    chain_id bigint,
    event text NOT NULL,
    error text,
    log text
);


--
-- Name: body; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.body (
    message_id bigint NOT NULL,
    envelope text,
    payload bytea
);
ALTER TABLE ONLY public.body ALTER COLUMN payload SET COMPRESSION lz4;


--
-- Name: chain; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.chain (
    id bigint NOT NULL,
    links text NOT NULL
);


--
-- Name: counter; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.counter (
    value_chain_id bigint NOT NULL,
    last_number bigint NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C"
);


--
-- Name: counter_grant; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.counter_grant (
    value_chain_id bigint NOT NULL,
    number bigint NOT NULL,
    expires_at bigint NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    stream_key text NOT NULL COLLATE pg_catalog."C"
);


--
-- Name: delivered; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.delivered (
    message_id bigint NOT NULL,
    entry bigint NOT NULL,
    ordinal bigint NOT NULL,
    suffix text NOT NULL,
    envelope text NOT NULL,
    payload bytea NOT NULL
);
ALTER TABLE ONLY public.delivered ALTER COLUMN payload SET COMPRESSION lz4;


--
-- Name: hold; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.hold (
    queue_id bigint NOT NULL,
    id bigint NOT NULL,
    until_at bigint NOT NULL,
    cause text NOT NULL
);


--
-- Name: id_series; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.id_series
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: installation; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.installation (
    generation bigint NOT NULL,
    salt bigint NOT NULL
);


--
-- Name: message; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.message (
    id bigint NOT NULL,
    queue_id bigint NOT NULL,
    submission_id bigint NOT NULL,
    created_at bigint NOT NULL,
    size bigint NOT NULL,
    due_at bigint NOT NULL,
    nonce bigint DEFAULT 0 NOT NULL,
    attempts bigint DEFAULT 0 NOT NULL,
    entries bigint DEFAULT 0 NOT NULL,
    blocked smallint NOT NULL,
    has_body smallint NOT NULL,
    has_siblings smallint NOT NULL,
    alone smallint DEFAULT 0 NOT NULL,
    has_staged smallint DEFAULT 0 NOT NULL,
    state text NOT NULL COLLATE pg_catalog."C",
    order_key text COLLATE pg_catalog."C",
    parent_id bigint,
    port text,
    log text,
    error text
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='20000', autovacuum_vacuum_cost_delay='0', vacuum_index_cleanup='on', vacuum_truncate='false', fillfactor='48');


--
-- Name: message_transform_schema; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.message_transform_schema (
    version bigint NOT NULL
);


--
-- Name: message_type; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.message_type (
    value_chain_id bigint NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    json_schema text NOT NULL
);


--
-- Name: node; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.node (
    id bigint NOT NULL,
    role text NOT NULL,
    host text NOT NULL,
    pid bigint NOT NULL,
    version text NOT NULL,
    started_at bigint NOT NULL,
    seen_at bigint NOT NULL,
    libraries text NOT NULL
);


--
-- Name: queue; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.queue (
    id bigint NOT NULL,
    value_chain_id bigint NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    max_attempts bigint DEFAULT 5 NOT NULL,
    backoff_ms bigint DEFAULT 10000 NOT NULL,
    lease_ms bigint DEFAULT 60000 NOT NULL,
    retention_ms bigint DEFAULT 604800000 NOT NULL,
    receipt_ms bigint DEFAULT 604800000 NOT NULL,
    paused smallint DEFAULT 0 NOT NULL,
    keep_delivered smallint DEFAULT 0 NOT NULL,
    required_classes text DEFAULT '[]'::text NOT NULL
);


--
-- Name: queue_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.queue ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.queue_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: receipt; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.receipt (
    expires_at bigint NOT NULL,
    receipt_key text NOT NULL COLLATE pg_catalog."C"
);


--
-- Name: rule_head; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.rule_head (
    rule_id bigint NOT NULL,
    revision bigint NOT NULL
);


--
-- Name: rule_history; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.rule_history (
    revision bigint NOT NULL,
    action text NOT NULL,
    changed_at bigint NOT NULL,
    rule_id bigint NOT NULL,
    value_chain_id bigint NOT NULL,
    inbound_queue_value_chain_id bigint,
    inbound_queue_enterprise_name text,
    inbound_queue_name text,
    inbound_interface text,
    inbound_interface_version text,
    outbound_queue_value_chain_id bigint,
    outbound_queue_enterprise_name text,
    outbound_queue_name text,
    outbound_interface text,
    outbound_interface_version text,
    transform_class text NOT NULL,
    transform_on text NOT NULL,
    precedence bigint,
    config text,
    enabled smallint NOT NULL,
    ports text,
    description text,
    timeout_ms bigint,
    CONSTRAINT rule_history_action_check CHECK ((action = ANY (ARRAY['added'::text, 'changed'::text, 'removed'::text])))
);


--
-- Name: staged; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.staged (
    message_id bigint NOT NULL,
    ordinal bigint NOT NULL,
    port text NOT NULL,
    envelope text NOT NULL,
    payload bytea NOT NULL
);
ALTER TABLE ONLY public.staged ALTER COLUMN payload SET COMPRESSION lz4;


--
-- Name: submission; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.submission (
    id bigint NOT NULL,
    queue_id bigint NOT NULL,
    received_at bigint NOT NULL,
    chain_id bigint,
    replay_of bigint,
    replayed_as bigint,
    port_counts text,
    outcome text NOT NULL COLLATE pg_catalog."C",
    error text,
    log text,
    envelope text NOT NULL,
    payload bytea NOT NULL
)
WITH (vacuum_truncate='false');
ALTER TABLE ONLY public.submission ALTER COLUMN payload SET COMPRESSION lz4;


--
-- Data for Name: access_token; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.access_token VALUES ('75ba541d57573f7a0b6a308d5ca827aae48edd8d81d922ef69c5413c8299a16a', 'shop', 1, 'produce', 'acme', '["orders"]', 1798512915626, NULL);
INSERT INTO public.access_token VALUES ('51650f8bf61aeed7868d429308c9eed92f3dbdb79f890cb3812b6b60e331c7a7', 'old', 1, 'admin', NULL, '[]', 1798512915662, 1798512915697);


--
-- Data for Name: audit_entry; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.audit_entry VALUES (1, 1, 1798512917003, 1, 319103415005310823, 'delivered', NULL, NULL);
INSERT INTO public.audit_entry VALUES (3, 1, 1798512917218, 1, 319103415005310823, 'failed', 'the command ended with exit status: 65: no such customer', NULL);
INSERT INTO public.audit_entry VALUES (4, 1, 1798512917508, 1, 319103415005310823, 'deferred', 'the command ended with exit status: 1', NULL);
INSERT INTO public.audit_entry VALUES (6, 1, 1798512918109, 1, NULL, 'held', 'rule 6 (acme.Missing) cannot run on message 6: no library has the class `acme.Missing`', NULL);


--
-- Data for Name: body; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.body VALUES (2, '{"value_chain":1,"queue":"copies","sender":"acme","id":"1","keys":{"inbound_queue_value_chain_id":"1","inbound_queue_name":"copies","inbound_interface_version":"1.0"},"type_name":"Order","file_name":"a.json","metadata":{"plant":"Köln"},"skip_rules":[4]}', '\x7b226e6574223a31322e35302c22736b75223a22303037227d');
INSERT INTO public.body VALUES (7, NULL, '\x7b226e6574223a31322e35302c22736b75223a22303037222c22736f75726365223a22657270227d');
INSERT INTO public.body VALUES (8, '{"value_chain":1,"queue":"orders","keys":{"inbound_queue_value_chain_id":"1","inbound_queue_name":"orders","inbound_interface":"Rows"},"order_key":"acme","line":2}', '\x7b226e6574223a22312e3130222c22736b75223a223031222c22736f75726365223a22657270227d');
INSERT INTO public.body VALUES (9, '{"value_chain":1,"queue":"rejects","keys":{"inbound_queue_value_chain_id":"1","inbound_queue_name":"rejects","inbound_interface":"Rows"},"order_key":"acme","line":3,"statuses":[{"severity":"error","vendor":"msgt","code":"RECORD_FAILED","text":"rule 1 (std.CsvToJson): line 3: 3 values, but columns for 2; a value with the separator needs quotes","parameters":[],"children":[]}],"skip_rules":[1]}', '\x322e32302c30322c737572706c7573');
INSERT INTO public.body VALUES (10, '{"value_chain":1,"queue":"orders","keys":{"inbound_queue_value_chain_id":"1","inbound_queue_name":"orders","inbound_interface":"Rows"},"order_key":"acme","line":4}', '\x7b226e6574223a22332e3330222c22736b75223a223033222c22736f75726365223a22657270227d');
INSERT INTO public.body VALUES (14, NULL, '\x7b226e6574223a342e34302c22736f75726365223a22657270227d');
INSERT INTO public.body VALUES (15, NULL, '\x5b312c325d');


--
-- Data for Name: chain; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.chain VALUES (319103415005310823, '[{"rule":4,"revision":4,"class":"std.Route","library_hash":"message-transform-standard 0.1.0"}]');
INSERT INTO public.chain VALUES (425358685476622063, '[{"rule":2,"revision":10,"class":"std.Set","library_hash":"message-transform-standard 0.1.0"},{"rule":3,"revision":3,"class":"std.Filter","library_hash":"message-transform-standard 0.1.0"}]');
INSERT INTO public.chain VALUES (7833826123144125467, '[{"rule":1,"revision":1,"class":"std.CsvToJson","library_hash":"message-transform-standard 0.1.0"},{"rule":2,"revision":10,"class":"std.Set","library_hash":"message-transform-standard 0.1.0"},{"rule":3,"revision":3,"class":"std.Filter","library_hash":"message-transform-standard 0.1.0"}]');
INSERT INTO public.chain VALUES (819307429904799691, '[{"rule":5,"revision":5,"class":"test.Probe","library_hash":"2beb4753f2069b58952047c2f50014d97de08060864d6ba765ce31a59341bfd5"}]');


--
-- Data for Name: counter; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.counter VALUES (1, 2, 'a');


--
-- Data for Name: counter_grant; Type: TABLE DATA; Schema: public; Owner: -
--



--
-- Data for Name: delivered; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.delivered VALUES (1, 1, 0, '', '{"value_chain":1,"queue":"invoices","sender":"acme","id":"1","keys":{"inbound_queue_value_chain_id":"1","inbound_queue_name":"invoices","inbound_interface_version":"1.0"},"type_name":"Order","file_name":"a.json","metadata":{"plant":"Köln"}}', '\x7b226e6574223a31322e35302c22736b75223a22303037227d');
INSERT INTO public.delivered VALUES (3, 1, 0, '', '{"value_chain":1,"queue":"invoices","keys":{"inbound_queue_value_chain_id":"1","inbound_queue_name":"invoices"}}', '\x7b226e6574223a31322e35302c22736b75223a22303037227d');
INSERT INTO public.delivered VALUES (4, 1, 0, '', '{"value_chain":1,"queue":"invoices","keys":{"inbound_queue_value_chain_id":"1","inbound_queue_name":"invoices"}}', '\x7b226e6574223a31322e35302c22736b75223a22303037227d');
INSERT INTO public.delivered VALUES (5, 1, 0, '', '{"value_chain":1,"queue":"invoices","keys":{"inbound_queue_value_chain_id":"1","inbound_queue_name":"invoices"}}', '\x7b226e6574223a31322e35302c22736b75223a22303037227d');


--
-- Data for Name: hold; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.hold VALUES (6, -7447152578817606797, 1798512918109, '{"keys":{"inbound_queue_value_chain_id":"1","inbound_queue_name":"later"},"skip_rules":[],"suspended":null}');


--
-- Data for Name: installation; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.installation VALUES (11, -6686439459016809766);


--
-- Data for Name: message; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.message VALUES (2, 3, 1, 1798512917003, 25, 0, 0, 0, 0, 0, 1, 1, 0, 0, 'ready', NULL, 1, 'copy', NULL, NULL);
INSERT INTO public.message VALUES (1, 2, 1, 1798512916876, 25, 1798512917003, 0, 1, 1, 0, 0, 1, 1, 0, 'done', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.message VALUES (3, 2, 3, 1798512917090, 25, 1798512917218, 0, 1, 1, 0, 0, 0, 1, 0, 'failed', NULL, NULL, NULL, NULL, 'the command ended with exit status: 65: no such customer');
INSERT INTO public.message VALUES (4, 2, 4, 1798512917341, 25, 5062515486712, 0, 1, 1, 0, 0, 0, 1, 0, 'waiting', NULL, NULL, NULL, NULL, 'the command ended with exit status: 1');
INSERT INTO public.message VALUES (5, 2, 5, 1798512917661, 25, 4952112917783, 8704327987967001381, 1, 0, 0, 0, 0, 1, 1, 'leased', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.message VALUES (6, 6, 6, 1798512917963, 25, -7447152578817606797, 0, 0, 1, 0, 0, 0, 1, 0, 'held', NULL, NULL, NULL, NULL, 'rule 6 (acme.Missing) cannot run on message 6: no library has the class `acme.Missing`');
INSERT INTO public.message VALUES (7, 1, 7, 1798512918274, 40, 4952112918274, 0, 0, 0, 0, 1, 0, 0, 0, 'waiting', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.message VALUES (8, 1, 8, 1798512918406, 40, 0, 0, 0, 0, 0, 1, 1, 0, 0, 'ready', 'acme', NULL, NULL, NULL, NULL);
INSERT INTO public.message VALUES (9, 4, 8, 1798512918406, 15, 0, 0, 0, 0, 0, 1, 1, 0, 0, 'ready', 'acme', NULL, 'error', NULL, NULL);
INSERT INTO public.message VALUES (10, 1, 8, 1798512918406, 40, 0, 0, 0, 0, 1, 1, 1, 0, 0, 'ready', 'acme', NULL, NULL, NULL, NULL);
INSERT INTO public.message VALUES (14, 1, 14, 1798512918919, 27, 0, 0, 0, 0, 0, 1, 0, 0, 0, 'ready', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.message VALUES (15, 5, 15, 1798512919028, 5, 0, 0, 0, 0, 0, 1, 0, 0, 0, 'ready', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.message VALUES (16, 7, 16, 1798512919156, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 'ready', NULL, NULL, NULL, NULL, NULL);


--
-- Data for Name: message_transform; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.message_transform VALUES (1, 1, NULL, NULL, 'orders', 'Rows', NULL, NULL, NULL, NULL, NULL, NULL, 'std.CsvToJson', 'Enqueue', 1, '{split: true}', 1, '{error: ''rejects''}', NULL, NULL);
INSERT INTO public.message_transform VALUES (3, 1, NULL, NULL, 'orders', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'std.Filter', 'Enqueue', 3, '{keep: ''.net != 0''}', 1, NULL, NULL, NULL);
INSERT INTO public.message_transform VALUES (4, 1, NULL, NULL, 'invoices', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'std.Route', 'Dequeue', 1, '{routes: {copy: ''true''}, copy: true}', 1, '{copy: ''copies''}', NULL, NULL);
INSERT INTO public.message_transform VALUES (5, 1, NULL, NULL, 'numbers', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'test.Probe', 'Enqueue', 1, '{of: ''numbers''}', 1, NULL, NULL, NULL);
INSERT INTO public.message_transform VALUES (6, 1, NULL, NULL, 'later', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'acme.Missing', 'Dequeue', 1, '{}', 1, NULL, NULL, NULL);
INSERT INTO public.message_transform VALUES (7, 1, NULL, NULL, 'orders', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'std.Fail', 'Enqueue', 4, '{}', 0, NULL, NULL, NULL);
INSERT INTO public.message_transform VALUES (2, 1, NULL, NULL, 'orders', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'std.Set', 'Enqueue', 2, '{fields: {source: ''erp''}}', 1, NULL, 'Größe', 5000);


--
-- Data for Name: message_transform_schema; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.message_transform_schema VALUES (2);


--
-- Data for Name: message_type; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.message_type VALUES (1, 'Order', '{"type":"object","required":["net"]}
');


--
-- Data for Name: node; Type: TABLE DATA; Schema: public; Owner: -
--



--
-- Data for Name: queue; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.queue VALUES (1, 1, 'orders', 5, 3153600000000, 3153600000000, 3153600000000, 3153600000000, 0, 0, '[]');
INSERT INTO public.queue VALUES (3, 1, 'copies', 5, 3153600000000, 3153600000000, 3153600000000, 3153600000000, 0, 0, '[]');
INSERT INTO public.queue VALUES (4, 1, 'rejects', 5, 3153600000000, 3153600000000, 3153600000000, 3153600000000, 0, 0, '[]');
INSERT INTO public.queue VALUES (5, 1, 'numbers', 5, 3153600000000, 3153600000000, 3153600000000, 3153600000000, 0, 0, '[]');
INSERT INTO public.queue VALUES (6, 1, 'later', 5, 3153600000000, 3153600000000, 3153600000000, 3153600000000, 0, 0, '[]');
INSERT INTO public.queue VALUES (2, 1, 'invoices', 3, 3153600000000, 3153600000000, 3153600000000, 3153600000000, 0, 1, '["std.Route"]');
INSERT INTO public.queue VALUES (7, 2, 'other', 5, 10000, 60000, 604800000, 604800000, 1, 0, '[]');


--
-- Data for Name: receipt; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.receipt VALUES (4952112916876, '[1,"acme","1"]');


--
-- Data for Name: rule_head; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.rule_head VALUES (1, 1);
INSERT INTO public.rule_head VALUES (3, 3);
INSERT INTO public.rule_head VALUES (4, 4);
INSERT INTO public.rule_head VALUES (5, 5);
INSERT INTO public.rule_head VALUES (6, 6);
INSERT INTO public.rule_head VALUES (7, 7);
INSERT INTO public.rule_head VALUES (2, 10);


--
-- Data for Name: rule_history; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.rule_history VALUES (1, 'added', 1798512915818, 1, 1, NULL, NULL, 'orders', 'Rows', NULL, NULL, NULL, NULL, NULL, NULL, 'std.CsvToJson', 'Enqueue', 1, '{split: true}', 1, '{error: ''rejects''}', NULL, NULL);
INSERT INTO public.rule_history VALUES (2, 'added', 1798512915956, 2, 1, NULL, NULL, 'orders', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'std.Set', 'Enqueue', 2, '{fields: {source: ''web''}}', 1, NULL, 'Größe', 5000);
INSERT INTO public.rule_history VALUES (3, 'added', 1798512916112, 3, 1, NULL, NULL, 'orders', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'std.Filter', 'Enqueue', 3, '{keep: ''.net != 0''}', 1, NULL, NULL, NULL);
INSERT INTO public.rule_history VALUES (4, 'added', 1798512916272, 4, 1, NULL, NULL, 'invoices', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'std.Route', 'Dequeue', 1, '{routes: {copy: ''true''}, copy: true}', 1, '{copy: ''copies''}', NULL, NULL);
INSERT INTO public.rule_history VALUES (5, 'added', 1798512916416, 5, 1, NULL, NULL, 'numbers', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'test.Probe', 'Enqueue', 1, '{of: ''numbers''}', 1, NULL, NULL, NULL);
INSERT INTO public.rule_history VALUES (6, 'added', 1798512916475, 6, 1, NULL, NULL, 'later', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'acme.Missing', 'Dequeue', 1, '{}', 1, NULL, NULL, NULL);
INSERT INTO public.rule_history VALUES (7, 'added', 1798512916564, 7, 1, NULL, NULL, 'orders', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'std.Fail', 'Enqueue', 4, '{}', 0, NULL, NULL, NULL);
INSERT INTO public.rule_history VALUES (8, 'added', 1798512916663, 8, 1, NULL, NULL, 'orders', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'std.Fail', 'Enqueue', 5, '{}', 1, NULL, NULL, NULL);
INSERT INTO public.rule_history VALUES (9, 'removed', 1798512916732, 8, 1, NULL, NULL, 'orders', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'std.Fail', 'Enqueue', 5, '{}', 1, NULL, NULL, NULL);
INSERT INTO public.rule_history VALUES (10, 'changed', 1798512916800, 2, 1, NULL, NULL, 'orders', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'std.Set', 'Enqueue', 2, '{fields: {source: ''erp''}}', 1, NULL, 'Größe', 5000);


--
-- Data for Name: staged; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.staged VALUES (5, 0, 'copy', '{"value_chain":1,"queue":"copies","keys":{"inbound_queue_value_chain_id":"1","inbound_queue_name":"copies"},"skip_rules":[4]}', '\x7b226e6574223a31322e35302c22736b75223a22303037227d');


--
-- Data for Name: submission; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.submission VALUES (1, 2, 1798512916876, NULL, NULL, NULL, NULL, 'queued', NULL, NULL, '{"value_chain":1,"queue":"invoices","sender":"acme","id":"1","keys":{"inbound_queue_value_chain_id":"1","inbound_queue_name":"invoices","inbound_interface_version":"1.0"},"type_name":"Order","file_name":"a.json","metadata":{"plant":"Köln"}}', '\x7b226e6574223a31322e35302c22736b75223a22303037227d');
INSERT INTO public.submission VALUES (3, 2, 1798512917090, NULL, NULL, NULL, NULL, 'queued', NULL, NULL, '{"value_chain":1,"queue":"invoices","keys":{"inbound_queue_value_chain_id":"1","inbound_queue_name":"invoices"}}', '\x7b226e6574223a31322e35302c22736b75223a22303037227d');
INSERT INTO public.submission VALUES (4, 2, 1798512917341, NULL, NULL, NULL, NULL, 'queued', NULL, NULL, '{"value_chain":1,"queue":"invoices","keys":{"inbound_queue_value_chain_id":"1","inbound_queue_name":"invoices"}}', '\x7b226e6574223a31322e35302c22736b75223a22303037227d');
INSERT INTO public.submission VALUES (5, 2, 1798512917661, NULL, NULL, NULL, NULL, 'queued', NULL, NULL, '{"value_chain":1,"queue":"invoices","keys":{"inbound_queue_value_chain_id":"1","inbound_queue_name":"invoices"}}', '\x7b226e6574223a31322e35302c22736b75223a22303037227d');
INSERT INTO public.submission VALUES (6, 6, 1798512917963, NULL, NULL, NULL, NULL, 'queued', NULL, NULL, '{"value_chain":1,"queue":"later","keys":{"inbound_queue_value_chain_id":"1","inbound_queue_name":"later"}}', '\x7b226e6574223a31322e35302c22736b75223a22303037227d');
INSERT INTO public.submission VALUES (7, 1, 1798512918274, 425358685476622063, NULL, NULL, NULL, 'queued', NULL, NULL, '{"value_chain":1,"queue":"orders","keys":{"inbound_queue_value_chain_id":"1","inbound_queue_name":"orders"}}', '\x7b226e6574223a31322e35302c22736b75223a22303037227d');
INSERT INTO public.submission VALUES (8, 1, 1798512918406, 7833826123144125467, NULL, NULL, '{"error":1}', 'queued', NULL, '[{"rule":1,"level":"error","text":"line 3: 3 values, but columns for 2; a value with the separator needs quotes"}]', '{"value_chain":1,"queue":"orders","keys":{"inbound_queue_value_chain_id":"1","inbound_queue_name":"orders","inbound_interface":"Rows"},"order_key":"acme"}', '\x6e65742c736b750a312e31302c30310a322e32302c30322c737572706c75730a332e33302c30330a');
INSERT INTO public.submission VALUES (11, 1, 1798512918565, 425358685476622063, NULL, NULL, NULL, 'filtered', NULL, NULL, '{"value_chain":1,"queue":"orders","keys":{"inbound_queue_value_chain_id":"1","inbound_queue_name":"orders"}}', '\x7b226e6574223a307d0a');
INSERT INTO public.submission VALUES (12, 1, 1798512918708, 425358685476622063, NULL, NULL, NULL, 'failed', 'rule 2 (std.Set) failed the message and will not retry: the payload is not JSON: it ends too soon at line 2, column 1', NULL, '{"value_chain":1,"queue":"orders","keys":{"inbound_queue_value_chain_id":"1","inbound_queue_name":"orders"}}', '\x7b226e6574223a0a');
INSERT INTO public.submission VALUES (13, 1, 1798512918817, 425358685476622063, NULL, 14, NULL, 'failed', 'rule 2 (std.Set) failed the message and will not retry: the payload is not JSON: it ends too soon at line 2, column 1', NULL, '{"value_chain":1,"queue":"orders","keys":{"inbound_queue_value_chain_id":"1","inbound_queue_name":"orders"}}', '\x7b226e6574223a342e34300a');
INSERT INTO public.submission VALUES (14, 1, 1798512918919, 425358685476622063, 13, NULL, '{}', 'queued', NULL, NULL, '{"value_chain":1,"queue":"orders","keys":{"inbound_queue_value_chain_id":"1","inbound_queue_name":"orders"}}', '\x7b226e6574223a342e34307d0a');
INSERT INTO public.submission VALUES (15, 5, 1798512919028, 819307429904799691, NULL, NULL, NULL, 'queued', NULL, NULL, '{"value_chain":1,"queue":"numbers","keys":{"inbound_queue_value_chain_id":"1","inbound_queue_name":"numbers"}}', '\x7b226e6574223a31322e35302c22736b75223a22303037227d');
INSERT INTO public.submission VALUES (16, 7, 1798512919156, NULL, NULL, NULL, NULL, 'queued', NULL, NULL, '{"value_chain":2,"queue":"other","outbound":true,"keys":{"outbound_queue_value_chain_id":"2","outbound_queue_name":"other"}}', '\xff00');


--
-- Name: id_series; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.id_series', 16, true);


--
-- Name: queue_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.queue_id_seq', 7, true);


--
-- Name: access_token access_token_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.access_token
    ADD CONSTRAINT access_token_pkey PRIMARY KEY (secret_hash);


--
-- Name: audit_entry audit_entry_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.audit_entry
    ADD CONSTRAINT audit_entry_pkey PRIMARY KEY (message_id, entry);


--
-- Name: body body_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.body
    ADD CONSTRAINT body_pkey PRIMARY KEY (message_id);


--
-- Name: chain chain_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.chain
    ADD CONSTRAINT chain_pkey PRIMARY KEY (id);


--
-- Name: counter_grant counter_grant_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.counter_grant
    ADD CONSTRAINT counter_grant_pkey PRIMARY KEY (value_chain_id, name, stream_key);


--
-- Name: counter counter_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.counter
    ADD CONSTRAINT counter_pkey PRIMARY KEY (value_chain_id, name);


--
-- Name: delivered delivered_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.delivered
    ADD CONSTRAINT delivered_pkey PRIMARY KEY (message_id, entry, ordinal);


--
-- Name: hold hold_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.hold
    ADD CONSTRAINT hold_pkey PRIMARY KEY (queue_id, id);


--
-- Name: message message_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.message
    ADD CONSTRAINT message_pkey PRIMARY KEY (id);


--
-- Name: message_transform message_transform_key; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.message_transform
    ADD CONSTRAINT message_transform_key UNIQUE NULLS NOT DISTINCT (value_chain_id, transform_on, precedence, inbound_queue_value_chain_id, inbound_queue_enterprise_name, inbound_queue_name, inbound_interface, inbound_interface_version, outbound_queue_value_chain_id, outbound_queue_enterprise_name, outbound_queue_name, outbound_interface, outbound_interface_version);


--
-- Name: message_transform message_transform_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.message_transform
    ADD CONSTRAINT message_transform_pkey PRIMARY KEY (id);


--
-- Name: message_type message_type_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.message_type
    ADD CONSTRAINT message_type_pkey PRIMARY KEY (value_chain_id, name);


--
-- Name: node node_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.node
    ADD CONSTRAINT node_pkey PRIMARY KEY (id);


--
-- Name: queue queue_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.queue
    ADD CONSTRAINT queue_pkey PRIMARY KEY (id);


--
-- Name: queue queue_value_chain_id_name_key; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.queue
    ADD CONSTRAINT queue_value_chain_id_name_key UNIQUE (value_chain_id, name);


--
-- Name: receipt receipt_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.receipt
    ADD CONSTRAINT receipt_pkey PRIMARY KEY (receipt_key);


--
-- Name: rule_head rule_head_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.rule_head
    ADD CONSTRAINT rule_head_pkey PRIMARY KEY (rule_id);


--
-- Name: rule_history rule_history_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.rule_history
    ADD CONSTRAINT rule_history_pkey PRIMARY KEY (revision);


--
-- Name: staged staged_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.staged
    ADD CONSTRAINT staged_pkey PRIMARY KEY (message_id, ordinal);


--
-- Name: submission submission_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.submission
    ADD CONSTRAINT submission_pkey PRIMARY KEY (id);


--
-- Name: access_token_name; Type: INDEX; Schema: public; Owner: -
--

CREATE UNIQUE INDEX access_token_name ON public.access_token USING btree (value_chain_id, name) WHERE (revoked_at IS NULL);


--
-- Name: counter_grant_expiry; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX counter_grant_expiry ON public.counter_grant USING btree (expires_at);


--
-- Name: message_leased; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX message_leased ON public.message USING btree (queue_id, due_at, id) WHERE ((state = 'leased'::text) AND (blocked = 0));


--
-- Name: message_line; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX message_line ON public.message USING btree (queue_id, state, blocked, due_at, id) WHERE ((state <> ALL (ARRAY['ready'::text, 'leased'::text])) OR (blocked <> 0));


--
-- Name: message_order; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX message_order ON public.message USING btree (queue_id, order_key, id) WHERE ((order_key IS NOT NULL) AND (state <> 'done'::text));


--
-- Name: message_ready; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX message_ready ON public.message USING btree (queue_id, due_at, id) WHERE ((state = 'ready'::text) AND (blocked = 0));


--
-- Name: message_sibling; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX message_sibling ON public.message USING btree (submission_id) WHERE (submission_id <> id);


--
-- Name: receipt_expiry; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX receipt_expiry ON public.receipt USING btree (expires_at);


--
-- Name: rule_history_rule; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX rule_history_rule ON public.rule_history USING btree (rule_id);


--
-- Name: submission_journal; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX submission_journal ON public.submission USING btree (queue_id, received_at) WHERE (outcome <> 'queued'::text);


--
-- Name: message_transform rule_id_check; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER rule_id_check BEFORE INSERT OR UPDATE ON public.message_transform FOR EACH ROW EXECUTE FUNCTION public.rule_id_check();


--
-- Name: message_transform rule_statement; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER rule_statement BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON public.message_transform FOR EACH STATEMENT EXECUTE FUNCTION public.rule_statement();


--
-- Name: message_transform rule_written; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER rule_written AFTER INSERT OR DELETE OR UPDATE ON public.message_transform FOR EACH ROW EXECUTE FUNCTION public.rule_written();


--
-- Name: FUNCTION rule_id_check(); Type: ACL; Schema: public; Owner: -
--

REVOKE ALL ON FUNCTION public.rule_id_check() FROM PUBLIC;


--
-- Name: FUNCTION rule_record(what text, written public.message_transform); Type: ACL; Schema: public; Owner: -
--

REVOKE ALL ON FUNCTION public.rule_record(what text, written public.message_transform) FROM PUBLIC;


--
-- Name: FUNCTION rule_statement(); Type: ACL; Schema: public; Owner: -
--

REVOKE ALL ON FUNCTION public.rule_statement() FROM PUBLIC;


--
-- Name: FUNCTION rule_written(); Type: ACL; Schema: public; Owner: -
--

REVOKE ALL ON FUNCTION public.rule_written() FROM PUBLIC;


--
-- PostgreSQL database dump complete
--


