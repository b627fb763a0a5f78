package demo;

import java.io.IOException;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.sql.Connection;
import java.sql.SQLException;
import javax.sql.DataSource;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.context.annotation.Lazy;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.stereotype.Component;
import org.springframework.stereotype.Service;
import org.springframework.transaction.*;
import org.springframework.transaction.annotation.Propagation;
import org.springframework.transaction.annotation.Transactional;
import org.springframework.transaction.interceptor.TransactionAspectSupport;
import org.springframework.transaction.support.*;

/** Each public method is a scenario. expected.txt has the notes that it leaves committed. */
@Service
public class Transactions implements Self {
    @Autowired Notes notes;
    @Autowired Scopes scopes;
    @Autowired Declared declared;
    @Autowired Whole whole;
    @Autowired TransactionTemplate template;
    @Autowired PlatformTransactionManager manager;
    @Autowired DataSource pool;
    @Autowired @Lazy Self self;

    public void withoutTransaction() { notes.add("a"); notes.fail("b"); }
    @Transactional public void commits() { notes.add("a"); notes.add("b"); }
    @Transactional public void uncheckedRollsBack() { notes.fail("a"); }
    @Transactional public void errorRollsBack() { notes.add("a"); throw new AssertionError(); }
    @Transactional public void checkedCommits() throws IOException { notes.add("a"); throw new IOException(); }

    @Transactional(rollbackFor = Exception.class)
    public void rollbackFor() throws IOException { notes.add("a"); throw new IOException(); }

    @Transactional(noRollbackFor = IllegalStateException.class)
    public void noRollbackFor() { notes.fail("a"); }

    @Transactional(rollbackFor = IllegalStateException.class, noRollbackFor = RuntimeException.class)
    public void nearestRuleWins() { notes.fail("a"); }

    @jakarta.transaction.Transactional(dontRollbackOn = IllegalStateException.class)
    public void standardRule() { notes.fail("a"); }

    @jakarta.transaction.Transactional public void standardDefault() { notes.fail("a"); }
    @Atomic public void ownAnnotation() throws IOException { notes.add("a"); throw new IOException(); }
    public void onInterface() { declared.run(() -> notes.fail("a")); }
    public void onClass() { whole.own(() -> notes.fail("a")); }
    public void onClassButInherited() { whole.inherited(() -> notes.fail("a")); }
    public void methodOverridesClass() { whole.exempt(() -> notes.fail("a")); }
    public void selfInvocation() { uncheckedRollsBack(); }
    public void selfInvocationInLambda() { scopes.plain(() -> uncheckedRollsBack()); }
    public void throughOwnProxy() { self.uncheckedRollsBack(); }

    @Transactional public void requiresNew() { notes.add("a"); scopes.apart(() -> notes.add("b")); notes.fail("c"); }

    @Transactional public void requiresNewFailsAlone() {
        notes.add("a");
        try { scopes.apart(() -> notes.fail("b")); } catch (IllegalStateException e) { notes.add("c"); }
    }

    @Transactional public void standardRequiresNew() { scopes.standardApart(() -> notes.add("a")); notes.fail("b"); }
    @Transactional public void notSupported() { scopes.outside(() -> notes.add("a")); notes.fail("b"); }
    @Transactional public void supportsJoins() { scopes.either(() -> notes.add("a")); notes.fail("b"); }
    public void supportsAlone() { scopes.either(() -> notes.fail("a")); }
    public void mandatory() { notes.attempt(() -> scopes.inside(() -> notes.add("a"))); }
    @Transactional public void never() { notes.attempt(() -> scopes.never(() -> notes.add("a"))); }

    public void caughtButMarked() {
        try {
            scopes.joined(() -> notes.attempt(() -> scopes.joined(() -> notes.fail("a"))));
        } catch (UnexpectedRollbackException e) {
            notes.add("unexpected");
        }
    }

    @Transactional public void caughtBeforeAnyProxy() { notes.attempt(() -> scopes.plain(() -> notes.fail("a"))); }

    public void givenUp() {
        scopes.joined(() -> { notes.add("a"); TransactionAspectSupport.currentTransactionStatus().setRollbackOnly(); });
        notes.add("quietly");
    }

    public void givenUpByInner() {
        Runnable giveUp = () -> TransactionAspectSupport.currentTransactionStatus().setRollbackOnly();
        notes.attempt(() -> scopes.joined(() -> { notes.add("a"); scopes.joined(giveUp); }));
    }

    public void template() {
        notes.add(template.execute(status -> { notes.add("a"); return "b"; }));
        template.execute(status -> { notes.add("c"); status.setRollbackOnly(); return null; });
        template.execute(new TransactionCallbackWithoutResult() {
            protected void doInTransactionWithoutResult(TransactionStatus status) { notes.fail("d"); }
        });
    }

    @Transactional public void templateApart() {
        TransactionTemplate own = new TransactionTemplate(manager);
        own.setPropagationBehavior(TransactionDefinition.PROPAGATION_REQUIRES_NEW);
        own.execute(status -> { notes.add("a"); return null; });
        notes.fail("b");
    }

    public void byHand() {
        for (int round = 0; round < 2; round++) {
            TransactionStatus status = manager.getTransaction(new DefaultTransactionDefinition());
            try {
                if (round == 0) notes.fail("a"); else notes.add("b");
                manager.commit(status);
            } catch (IllegalStateException e) {
                manager.rollback(status);
            }
        }
        notes.fail("c");
    }

    @Transactional public void ownConnection() throws SQLException {
        try (Connection connection = pool.getConnection()) {
            connection.createStatement().executeUpdate("INSERT INTO note (v) VALUES ('a')");
        }
        notes.fail("b");
    }

    @Transactional public void callbacksOnCommit() { listen(); notes.add("a"); }
    @Transactional public void callbacksOnRollback() { listen(); notes.fail("a"); }

    private void listen() {
        TransactionSynchronizationManager.registerSynchronization(new TransactionSynchronizationAdapter() {
            public void beforeCommit(boolean readOnly) { notes.add("before"); }
            public void afterCommit() { scopes.apart(() -> notes.add("after")); }
            public void afterCompletion(int status) { scopes.apart(() -> notes.add("status" + status)); }
        });
    }
}

interface Self {
    void uncheckedRollsBack();
}

interface Scopes {
    void plain(Runnable work);
    void joined(Runnable work);
    void apart(Runnable work);
    void outside(Runnable work);
    void either(Runnable work);
    void inside(Runnable work);
    void never(Runnable work);
    void standardApart(Runnable work);
}

@Component
class Propagations implements Scopes {
    public void plain(Runnable work) { work.run(); }
    @Transactional public void joined(Runnable work) { work.run(); }
    @Transactional(propagation = Propagation.REQUIRES_NEW) public void apart(Runnable work) { work.run(); }
    @Transactional(propagation = Propagation.NOT_SUPPORTED) public void outside(Runnable work) { work.run(); }
    @Transactional(propagation = Propagation.SUPPORTS) public void either(Runnable work) { work.run(); }
    @Transactional(propagation = Propagation.MANDATORY) public void inside(Runnable work) { work.run(); }
    @Transactional(propagation = Propagation.NEVER) public void never(Runnable work) { work.run(); }

    @jakarta.transaction.Transactional(jakarta.transaction.Transactional.TxType.REQUIRES_NEW)
    public void standardApart(Runnable work) { work.run(); }
}

@Retention(RetentionPolicy.RUNTIME)
@Transactional(rollbackFor = Exception.class)
@interface Atomic {}

interface Declared {
    @Transactional void run(Runnable work);
}

@Component
class Implemented implements Declared {
    public void run(Runnable work) { work.run(); }
}

interface Whole {
    void own(Runnable work);
    void inherited(Runnable work);
    void exempt(Runnable work);
}

class Base {
    public void inherited(Runnable work) { work.run(); }
}

@Component
@Transactional
class Marked extends Base implements Whole {
    public void own(Runnable work) { work.run(); }
    @Transactional(propagation = Propagation.NEVER) public void exempt(Runnable work) { work.run(); }
}
