import pytest

from support.services import functionalities, notes

SENDER = """@RestController class Shop { @Autowired KafkaTemplate<String, Long> kafka; @Autowired RabbitTemplate rabbit;
    @Autowired JmsTemplate jms; @PostMapping void buy() { SEND; } }"""
FAIL = 'note("try"); throw new IllegalStateException();'


def heard(folder, send, members, properties=""):
    java = SENDER.replace("SEND", send) + f"@Configuration class Stock {{ DB {members} }}"
    return [
        each.removeprefix("a: ") for each in notes(functionalities(folder, {"a": (java, "", properties)})["Shop.buy"])
    ]


def handler(arguments, more=""):
    return (
        f"@Bean DefaultErrorHandler errors() {{ var made = new DefaultErrorHandler({arguments}); {more} return made; }}"
    )


FACTORY = """@Bean ConcurrentKafkaListenerContainerFactory<String, Long> kafkaListenerContainerFactory() {
    var made = new ConcurrentKafkaListenerContainerFactory<String, Long>(); SET return made; }"""


@pytest.mark.parametrize(
    ("configuration", "expected"),
    [
        ("", ["try"] * 2),
        (handler("new FixedBackOff(0L, 0L)"), ["try"]),
        (handler("new FixedBackOff(100L, 3)"), ["try"] * 4),
        (handler("new ExponentialBackOffWithMaxRetries(2)"), ["try"] * 3),
        (handler("", "made.addNotRetryableExceptions(IllegalStateException.class);"), ["try"]),
        (handler('(record, e) -> note("lost " + record.value()), new FixedBackOff(0, 0)'), ["try", "lost 7"]),
        (
            handler("new DeadLetterPublishingRecoverer(null), new FixedBackOff(0, 0)")
            + '@KafkaListener(topics = "t.DLT") void dead(Long id) { note("dead " + id); }',
            ["try", "dead 7"],
        ),
        (handler("new FixedBackOff(0, 0)") + FACTORY.replace("SET", ""), ["try"] * 2),
        (FACTORY.replace("SET", "made.setCommonErrorHandler(new CommonLoggingErrorHandler());"), ["try"]),
    ],
)
def test_kafka_delivers_again_as_its_error_handler_says(tmp_path, configuration, expected):
    listener = f'@KafkaListener(topics = "t") void on(Long id) {{ {FAIL} }}'
    assert heard(tmp_path, 'kafka.send("t", 7L)', listener + configuration) == expected


DEAD = """@Bean Queue q() { return QueueBuilder.durable("q").deadLetterExchange("").deadLetterRoutingKey("d").build(); }
    @RabbitListener(queues = "d") void dead(Long id) { note("dead"); }"""


@pytest.mark.parametrize(
    ("body", "setting", "expected"),
    [
        (FAIL, "", ["try"] * 2),
        (FAIL, "default-requeue-rejected=false", ["try", "dead"]),
        (FAIL, "retry.enabled=true", ["try"] * 3 + ["dead"]),
        ('note("try"); throw new AmqpRejectAndDontRequeueException("no");', "", ["try", "dead"]),
        ('note("try"); channel.basicNack(1, false, true);', "", ["try"] * 2),
        ('note("try"); channel.basicReject(1, false);', "", ["try", "dead"]),
    ],
)
def test_rabbit_requeues_a_message_or_sets_it_aside(tmp_path, body, setting, expected):
    listener = f'@RabbitListener(queues = "q") void on(Long id, Channel channel) {{ {body} }}'
    properties = f"spring.rabbitmq.listener.simple.{setting}"
    assert heard(tmp_path, 'rabbit.convertAndSend("q", 7L)', listener + DEAD, properties) == expected


def test_jms_delivers_again(tmp_path):
    listener = f'@JmsListener(destination = "j") void on(Long id) {{ {FAIL} }}'
    assert heard(tmp_path, 'jms.convertAndSend("j", 7L)', listener) == ["try"] * 2


def test_a_listeners_own_error_handler_ends_the_failure(tmp_path):
    members = f"""@KafkaListener(topics = "t", errorHandler = "quiet") void on(Long id) {{ {FAIL} }}
        @Bean KafkaListenerErrorHandler quiet() {{ return (message, e) -> {{ note("handled"); return null; }}; }}"""
    assert heard(tmp_path, 'kafka.send("t", 7L)', members) == ["try", "handled"]


@pytest.mark.parametrize(("test", "expected"), [("> 7", ["try"]), ("> 6", [])])
def test_a_filter_drops_records(tmp_path, test, expected):
    factory = FACTORY.replace("SET", f"made.setRecordFilterStrategy(record -> record.value() {test});")
    listener = '@KafkaListener(topics = "t") void on(Long id) { note("try"); }'
    assert heard(tmp_path, 'kafka.send("t", 7L)', listener + factory) == expected
