package demo;

import java.lang.reflect.*;
import java.util.*;
import javax.sql.DataSource;
import org.springframework.aop.Advisor;
import org.springframework.aop.framework.*;
import org.springframework.aop.framework.autoproxy.DefaultAdvisorAutoProxyCreator;
import org.springframework.context.annotation.*;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.datasource.*;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.transaction.annotation.AnnotationTransactionAttributeSource;
import org.springframework.transaction.interceptor.*;
import org.springframework.transaction.support.TransactionTemplate;

/** Runs each scenario of Transactions on Spring and H2, and prints the notes that it leaves committed. */
public class Record {
    @Bean DataSource pool() { return new DriverManagerDataSource("jdbc:h2:mem:demo;DB_CLOSE_DELAY=-1"); }
    @Bean JdbcTemplate db(DataSource pool) { return new JdbcTemplate(pool); }
    @Bean PlatformTransactionManager manager(DataSource pool) { return new DataSourceTransactionManager(pool); }
    @Bean TransactionTemplate template(PlatformTransactionManager manager) { return new TransactionTemplate(manager); }

    @Bean TransactionInterceptor interceptor(PlatformTransactionManager manager) {
        return new TransactionInterceptor(manager, new AnnotationTransactionAttributeSource());
    }

    @Bean Advisor advisor(TransactionInterceptor advice) { return new TransactionAttributeSourceAdvisor(advice); }
    @Bean static DefaultAdvisorAutoProxyCreator proxies() { return new DefaultAdvisorAutoProxyCreator(); }

    public static void main(String[] args) throws Exception {
        AnnotationConfigApplicationContext context = new AnnotationConfigApplicationContext(
            Record.class, Transactions.class, Notes.class, Propagations.class, Implemented.class, Marked.class);
        JdbcTemplate db = context.getBean(JdbcTemplate.class);
        db.execute("CREATE TABLE note (id SERIAL PRIMARY KEY, v VARCHAR(99))");
        Object target = ((Advised) context.getBean(Self.class)).getTargetSource().getTarget();
        List<Object> advice = List.of(context.getBean(TransactionInterceptor.class));
        Method[] methods = Transactions.class.getDeclaredMethods();
        Arrays.sort(methods, Comparator.comparing(Method::getName));
        for (Method method : methods) {
            if (!Modifier.isPublic(method.getModifiers())) continue;
            db.update("DELETE FROM note");
            try {
                new ReflectiveMethodInvocation(null, target, method, new Object[0], Transactions.class, advice) {}.proceed();
            } catch (Throwable thrown) {
                // Many scenarios end in an exception.
            }
            System.out.println(method.getName() + ": " + db.queryForList("SELECT v FROM note ORDER BY id", String.class));
        }
    }
}
